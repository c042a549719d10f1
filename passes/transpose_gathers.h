#ifndef WEFT_PASSES_TRANSPOSE_GATHERS_H_
#define WEFT_PASSES_TRANSPOSE_GATHERS_H_

#include "passes/pass.h"

namespace weft {

// Where a Map samples every channel of a buffer at the same positions, which come from data, gives
// it a channels-last copy. It then finds each position once and loads whole vectors. Its own
// result is channels-last too.
void TransposeGathers(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_TRANSPOSE_GATHERS_H_
