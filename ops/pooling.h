#ifndef WEFT_OPS_POOLING_H_
#define WEFT_OPS_POOLING_H_

#include "ir/registry.h"

namespace weft::ops {

// Reductions over sliding windows and whole images.
Registry PoolingOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_POOLING_H_
