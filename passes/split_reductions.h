#ifndef WEFT_PASSES_SPLIT_REDUCTIONS_H_
#define WEFT_PASSES_SPLIT_REDUCTIONS_H_

#include "passes/pass.h"

namespace weft {

// Cuts a long Reduce with too few results to share among threads into partial ones and their merge.
// The cut depends only on the shapes, so results do not depend on the number of threads.
void SplitReductions(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_SPLIT_REDUCTIONS_H_
