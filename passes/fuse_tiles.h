#ifndef WEFT_PASSES_FUSE_TILES_H_
#define WEFT_PASSES_FUSE_TILES_H_

#include "passes/pass.h"

namespace weft {

// Merges stages that share outer axes into one kernel: a parallel loop over tiles of those axes,
// in which the stages pass their rows through scratch. Softmax, the norms and attention all come
// out of this, however they were written.
void FuseTiles(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_FUSE_TILES_H_
