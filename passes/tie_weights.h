#ifndef WEFT_PASSES_TIE_WEIGHTS_H_
#define WEFT_PASSES_TIE_WEIGHTS_H_

#include "passes/pass.h"

namespace weft {

// Drops a constant matrix that is only gathered from, if another constant holds its elements in
// panels: the gathers read those instead. So a decoder's embeddings share the packed weights of its
// last product. It finds something only after packed operands have been hoisted.
void TieWeights(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_TIE_WEIGHTS_H_
