#ifndef WEFT_OPS_CUMULATIVE_H_
#define WEFT_OPS_CUMULATIVE_H_

#include "ir/registry.h"

namespace weft::ops {

// Prefix sums and products, and the selections that follow from them.
Registry CumulativeOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_CUMULATIVE_H_
