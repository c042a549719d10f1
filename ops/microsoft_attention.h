#ifndef WEFT_OPS_MICROSOFT_ATTENTION_H_
#define WEFT_OPS_MICROSOFT_ATTENTION_H_

#include "ir/registry.h"

namespace weft::ops {

// ONNX Runtime's own attention and rotary operators.
Registry MicrosoftAttentionOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_MICROSOFT_ATTENTION_H_
