#ifndef WEFT_PASSES_HOIST_WEIGHTS_H_
#define WEFT_PASSES_HOIST_WEIGHTS_H_

#include "passes/pass.h"

namespace weft {

// Moves the kernels that read only constants into a function of their own, has the context evaluate
// it, and puts the results in their place. What is far larger than its sources stays computed.
void HoistWeights(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_HOIST_WEIGHTS_H_
