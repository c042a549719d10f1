#ifndef WEFT_OPS_CAST_H_
#define WEFT_OPS_CAST_H_

#include "ir/expr.h"
#include "ir/registry.h"

namespace weft::ops {

// Conversions between element types.
Registry CastOperators();

// As Cast, but what is too large for a float of 8 bits or fewer becomes its largest value.
Expr SaturatingCast(DType type, const Expr& x);

}  // namespace weft::ops

#endif  // WEFT_OPS_CAST_H_
