#ifndef WEFT_PASSES_CHOOSE_LAYOUTS_H_
#define WEFT_PASSES_CHOOSE_LAYOUTS_H_

#include "passes/pass.h"

namespace weft {

// Permutes the dimensions of intermediate buffers and weights, so that each stage reads and writes
// contiguously along its last axis. A Contract puts its columns last, which for a convolution means
// channels-last, and the stages after it follow.
void ChooseLayouts(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_CHOOSE_LAYOUTS_H_
