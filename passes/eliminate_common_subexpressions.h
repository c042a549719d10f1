#ifndef WEFT_PASSES_ELIMINATE_COMMON_SUBEXPRESSIONS_H_
#define WEFT_PASSES_ELIMINATE_COMMON_SUBEXPRESSIONS_H_

#include "passes/pass.h"

namespace weft {

// Within each region, merges the operators, kernels and checks that differ only in the names of
// their outputs. Equal constants become one throughout the function.
void EliminateCommonSubexpressions(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_ELIMINATE_COMMON_SUBEXPRESSIONS_H_
