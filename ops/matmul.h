#ifndef WEFT_OPS_MATMUL_H_
#define WEFT_OPS_MATMUL_H_

#include "ir/registry.h"

namespace weft::ops {

// Matrix products.
Registry MatMulOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_MATMUL_H_
