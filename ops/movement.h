#ifndef WEFT_OPS_MOVEMENT_H_
#define WEFT_OPS_MOVEMENT_H_

#include "ir/registry.h"

namespace weft::ops {

// Operators that cut, join, pad and repeat tensors.
Registry MovementOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_MOVEMENT_H_
