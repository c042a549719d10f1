#ifndef WEFT_PASSES_KEEP_WEIGHTS_NARROW_H_
#define WEFT_PASSES_KEEP_WEIGHTS_NARROW_H_

#include "passes/pass.h"

namespace weft {

// Where PackOperands would store panels of f32 that come from f16 or quantized weights, stores
// panels of those instead, and leaves their conversion to the Contract. Integers share words, as
// ir/bit_fields.h describes.
void KeepWeightsNarrow(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_KEEP_WEIGHTS_NARROW_H_
