#ifndef WEFT_OPS_EINSUM_H_
#define WEFT_OPS_EINSUM_H_

#include "ir/registry.h"

namespace weft::ops {

// Einsum, as a series of products and sums.
Registry EinsumOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_EINSUM_H_
