#ifndef WEFT_OPS_LINEAR_ALGEBRA_H_
#define WEFT_OPS_LINEAR_ALGEBRA_H_

#include "ir/registry.h"

namespace weft::ops {

// Det and EyeLike.
Registry LinearAlgebraOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_LINEAR_ALGEBRA_H_
