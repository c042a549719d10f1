#ifndef WEFT_PASSES_USE_WINOGRAD_H_
#define WEFT_PASSES_USE_WINOGRAD_H_

#include "passes/pass.h"

namespace weft {

// Rewrites a Contract of f32, or of pairs of i16, over a 3x3 window of stride 1 with constant
// weights into Winograd's form, where that is estimated to be faster. Integers stay exact. Tiles of
// floats that come out non-finite are recomputed directly, so that infinities and NaN land where
// they would have. Does nothing under exact_math.
void UseWinograd(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_USE_WINOGRAD_H_
