#ifndef WEFT_PASSES_LEGALIZE_H_
#define WEFT_PASSES_LEGALIZE_H_

#include "passes/pass.h"

namespace weft {

// Replaces every operator, in regions too, by what its definition emits.
void Legalize(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_LEGALIZE_H_
