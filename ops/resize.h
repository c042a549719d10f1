#ifndef WEFT_OPS_RESIZE_H_
#define WEFT_OPS_RESIZE_H_

#include "ir/registry.h"

namespace weft::ops {

// Resize, in all its modes.
Registry ResizeOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_RESIZE_H_
