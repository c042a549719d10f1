#ifndef WEFT_OPS_ARITHMETIC_H_
#define WEFT_OPS_ARITHMETIC_H_

#include "ir/registry.h"

namespace weft::ops {

// Elementwise arithmetic, comparison and logic.
Registry ArithmeticOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_ARITHMETIC_H_
