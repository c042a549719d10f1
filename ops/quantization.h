#ifndef WEFT_OPS_QUANTIZATION_H_
#define WEFT_OPS_QUANTIZATION_H_

#include "ir/builder.h"
#include "ir/registry.h"
#include "ir/value.h"

namespace weft::ops {

// Conversions to and from quantized types, and products of them in exact integer arithmetic.
Registry QuantizationOperators();

// `sums` * `scale`, rounded, shifted by `zero_point` and saturated to its type. `scale` broadcasts.
Value Requantize(Builder& b, const Value& sums, const Value& scale, const Value& zero_point);

}  // namespace weft::ops

#endif  // WEFT_OPS_QUANTIZATION_H_
