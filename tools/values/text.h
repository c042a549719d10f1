#ifndef WEFT_TOOLS_VALUES_TEXT_H_
#define WEFT_TOOLS_VALUES_TEXT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

// Tensors as text, in the notation of iree-run-module: "2x2xf32=[1 2][3 4]".

namespace weft::tools {

struct TensorType {
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
};

// Reads "2x3xf32", or "f32" for rank 0.
std::optional<TensorType> TryParseTensorType(std::string_view text);
TensorType ParseTensorType(std::string_view text);

// Reads what follows the "=": every element, one to repeat, or none for zeros. Spaces, commas and
// brackets all separate. A value that the type cannot hold is an error.
Tensor ParseElements(const TensorType& type, std::string_view text);

std::string FormatElement(const Tensor& tensor, int64_t offset);

// Shows at most `max_elements` of each tensor. A tensor that is shown whole reads back exactly.
std::string FormatValue(const HostValue& value, int64_t max_elements);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_TEXT_H_
