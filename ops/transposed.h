#ifndef WEFT_OPS_TRANSPOSED_H_
#define WEFT_OPS_TRANSPOSED_H_

#include "ir/registry.h"

namespace weft::ops {

// The transposes of sliding windows: ConvTranspose, Col2Im and MaxUnpool.
Registry TransposedOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_TRANSPOSED_H_
