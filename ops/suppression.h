#ifndef WEFT_OPS_SUPPRESSION_H_
#define WEFT_OPS_SUPPRESSION_H_

#include "ir/registry.h"

namespace weft::ops {

// NonMaxSuppression.
Registry SuppressionOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_SUPPRESSION_H_
