#ifndef WEFT_OPS_REDUCTION_H_
#define WEFT_OPS_REDUCTION_H_

#include "ir/registry.h"

namespace weft::ops {

// Reductions along axes, and the softmax family.
Registry ReductionOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_REDUCTION_H_
