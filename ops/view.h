#ifndef WEFT_OPS_VIEW_H_
#define WEFT_OPS_VIEW_H_

#include "ir/registry.h"

namespace weft::ops {

// Operators that give the same elements another shape or order.
Registry ViewOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_VIEW_H_
