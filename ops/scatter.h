#ifndef WEFT_OPS_SCATTER_H_
#define WEFT_OPS_SCATTER_H_

#include "ir/registry.h"

namespace weft::ops {

// Operators that update or reorder part of a tensor.
Registry ScatterOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_SCATTER_H_
