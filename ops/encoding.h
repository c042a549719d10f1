#ifndef WEFT_OPS_ENCODING_H_
#define WEFT_OPS_ENCODING_H_

#include "ir/registry.h"

namespace weft::ops {

// Operators that turn integer labels into vectors.
Registry EncodingOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_ENCODING_H_
