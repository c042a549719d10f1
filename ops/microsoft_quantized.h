#ifndef WEFT_OPS_MICROSOFT_QUANTIZED_H_
#define WEFT_OPS_MICROSOFT_QUANTIZED_H_

#include "ir/registry.h"

namespace weft::ops {

// The operators that ONNX Runtime's quantizers write.
Registry MicrosoftQuantizedOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_MICROSOFT_QUANTIZED_H_
