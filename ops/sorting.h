#ifndef WEFT_OPS_SORTING_H_
#define WEFT_OPS_SORTING_H_

#include "ir/registry.h"

namespace weft::ops {

// TopK and Unique.
Registry SortingOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_SORTING_H_
