#ifndef WEFT_OPS_RANDOM_H_
#define WEFT_OPS_RANDOM_H_

#include "ir/registry.h"

namespace weft::ops {

// Operators that draw random numbers.
Registry RandomOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_RANDOM_H_
