#ifndef WEFT_OPS_NORMALIZATION_H_
#define WEFT_OPS_NORMALIZATION_H_

#include "ir/registry.h"

namespace weft::ops {

// Scaling by the statistics of rows, groups or batches.
Registry NormalizationOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_NORMALIZATION_H_
