#ifndef WEFT_BASE_TENSOR_PROTO_H_
#define WEFT_BASE_TENSOR_PROTO_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"

namespace weft {

// The elements in the typed fields of ONNX's TensorProto. The importer has libonnx's class for that
// message, and the tools, which run without libonnx, have their own.
template <typename TensorProto>
Tensor FromTypedFields(const TensorProto& proto, DType dtype) {
  const std::vector<int64_t> shape(proto.dims().begin(), proto.dims().end());
  // Each element, or each byte of packed elements, is in the low bytes of a number.
  const auto from = [&](const auto& numbers) {
    const int width = ByteWidth(dtype);
    std::string bytes;
    for (const auto& number : numbers) bytes.append(reinterpret_cast<const char*>(&number), width);
    return Tensor::FromPackedBytes(dtype, shape, bytes);
  };
  if (dtype == DType::kF32) return from(proto.float_data());
  if (dtype == DType::kF64) return from(proto.double_data());
  if (dtype == DType::kI64) return from(proto.int64_data());
  if (dtype == DType::kU32 || dtype == DType::kU64) return from(proto.uint64_data());
  if (dtype != DType::kString) return from(proto.int32_data());

  const int64_t count = CheckedByteSize(dtype, shape) / ByteWidth(dtype);
  if (count != proto.string_data_size()) {
    Fail("the shape needs ", count, " strings, not ", proto.string_data_size());
  }
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  std::ranges::copy(proto.string_data(), tensor.data<std::string>());
  return tensor;
}

}  // namespace weft

#endif  // WEFT_BASE_TENSOR_PROTO_H_
