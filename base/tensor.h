#ifndef WEFT_BASE_TENSOR_H_
#define WEFT_BASE_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/dtype.h"
#include "base/scalar.h"

namespace weft {

inline constexpr int kMaxRank = 32;
inline constexpr int64_t kTensorAlignment = 64;

// The size of a tensor in bytes. Fails for a negative dimension, or for more
// than this machine's physical memory.
int64_t CheckedByteSize(DType dtype, std::span<const int64_t> shape);

// Whose memory holds a tensor's elements.
enum class Residence : uint8_t { kHost, kGpu, kSimulatedGpu };

// A dense row-major array. Copies share their elements. Only the VM takes one that is not on the
// host.
class Tensor {
 public:
  Tensor() = default;
  // Views `data`, which it keeps alive.
  Tensor(DType dtype, std::vector<int64_t> shape, std::shared_ptr<void> data,
         Residence residence = Residence::kHost);

  static Tensor Uninitialized(DType dtype, std::vector<int64_t> shape);
  static Tensor Zeros(DType dtype, std::vector<int64_t> shape);
  static Tensor FromInts(DType dtype, std::vector<int64_t> shape,
                         const std::vector<int64_t>& values);
  static Tensor FromDoubles(DType dtype, std::vector<int64_t> shape,
                            const std::vector<double>& values);
  // Reads little-endian elements, packed low bits first if narrower than a
  // byte, as ONNX does.
  static Tensor FromPackedBytes(DType dtype, std::vector<int64_t> shape, std::string_view bytes);
  std::string ToPackedBytes() const;

  DType dtype() const { return dtype_; }
  Residence residence() const { return residence_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * ByteWidth(dtype_); }
  const std::shared_ptr<void>& storage() const { return data_; }

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  // Not for strings, whose elements are data<std::string>().
  std::string_view bytes() const { return {data<char>(), static_cast<size_t>(byte_size())}; }
  Scalar Get(int64_t offset) const;
  void Set(int64_t offset, Scalar value) const;

  Tensor Clone() const;
  std::string TypeString() const;  // "f32[2,3]"

 private:
  DType dtype_ = DType::kF32;
  Residence residence_ = Residence::kHost;
  std::vector<int64_t> shape_ = {0};
  int64_t size_ = 0;
  std::shared_ptr<void> data_;
};

struct Sequence {
  std::vector<Tensor> elements;
};

// An empty optional. A full one is simply its value.
struct None {};

// What a function takes or returns.
using HostValue = std::variant<None, Tensor, Sequence>;

}  // namespace weft

#endif  // WEFT_BASE_TENSOR_H_
