#ifndef WEFT_OPS_STANDARD_H_
#define WEFT_OPS_STANDARD_H_

#include "ir/registry.h"

namespace weft {

// ONNX's operators, under its names and in the form of its latest opset. Copy
// the registry to add operators of your own.
const Registry& StandardOperators();

}  // namespace weft

#endif  // WEFT_OPS_STANDARD_H_
