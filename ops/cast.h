#ifndef WEFT_OPS_CAST_H_
#define WEFT_OPS_CAST_H_

#include "ir/registry.h"

namespace weft::ops {

// Conversions between element types.
Registry CastOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_CAST_H_
