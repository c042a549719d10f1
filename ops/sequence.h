#ifndef WEFT_OPS_SEQUENCE_H_
#define WEFT_OPS_SEQUENCE_H_

#include "ir/registry.h"

namespace weft::ops {

// Sequences and optionals.
Registry SequenceOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_SEQUENCE_H_
