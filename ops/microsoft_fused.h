#ifndef WEFT_OPS_MICROSOFT_FUSED_H_
#define WEFT_OPS_MICROSOFT_FUSED_H_

#include "ir/registry.h"

namespace weft::ops {

// The fused activations, normalizations and products that ONNX Runtime's optimizers write.
Registry MicrosoftFusedOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_MICROSOFT_FUSED_H_
