#ifndef WEFT_PASSES_NARROW_BROADCASTS_H_
#define WEFT_PASSES_NARROW_BROADCASTS_H_

#include "passes/pass.h"

namespace weft {

// Shrinks a Map along the axes that its value does not depend on, and has its readers broadcast.
void NarrowBroadcasts(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_NARROW_BROADCASTS_H_
