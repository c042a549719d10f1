#ifndef WEFT_PASSES_ELIMINATE_DEAD_CODE_H_
#define WEFT_PASSES_ELIMINATE_DEAD_CODE_H_

#include "passes/pass.h"

namespace weft {

// Removes the nodes, stages, stores, captures and outputs on which no result and no kRequire or
// kAssume depends. A kernel that is removed takes its checks of indices with it.
void EliminateDeadCode(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_ELIMINATE_DEAD_CODE_H_
