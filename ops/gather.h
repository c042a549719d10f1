#ifndef WEFT_OPS_GATHER_H_
#define WEFT_OPS_GATHER_H_

#include "ir/registry.h"

namespace weft::ops {

// Reads at indices that are data.
Registry GatherOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_GATHER_H_
