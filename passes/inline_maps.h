#ifndef WEFT_PASSES_INLINE_MAPS_H_
#define WEFT_PASSES_INLINE_MAPS_H_

#include "passes/pass.h"

namespace weft {

// Computes a Map inside its readers, where it is a mere view or is read no more often than it has
// elements. The operands of a Contract stay plain. Leaves operators and tiled kernels alone.
void InlineMaps(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_INLINE_MAPS_H_
