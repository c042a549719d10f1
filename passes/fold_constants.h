#ifndef WEFT_PASSES_FOLD_CONSTANTS_H_
#define WEFT_PASSES_FOLD_CONSTANTS_H_

#include "passes/pass.h"

namespace weft {

// Evaluates the kernels that read only constants and have small results, except those that are
// cheaper to compute than to store. Operators stay as they are.
void FoldConstants(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_FOLD_CONSTANTS_H_
