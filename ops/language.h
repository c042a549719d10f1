#ifndef WEFT_OPS_LANGUAGE_H_
#define WEFT_OPS_LANGUAGE_H_

#include "ir/registry.h"

namespace weft::ops {

// Operators for IR that people write, which ONNX lacks.
Registry LanguageOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_LANGUAGE_H_
