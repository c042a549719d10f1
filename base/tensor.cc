#include "base/tensor.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "absl/strings/str_join.h"
#include "base/error.h"

namespace weft {
namespace {

std::string Describe(DType dtype, std::span<const int64_t> shape) {
  return absl::StrCat(dtype, "[", absl::StrJoin(shape, ","), "]");
}

int64_t PackedByteSize(DType dtype, int64_t count) { return (count * BitWidth(dtype) + 7) / 8; }

template <typename T>
Tensor FromValues(DType dtype, std::vector<int64_t> shape, const std::vector<T>& values,
                  Scalar (*convert)(DType, T)) {
  Tensor tensor = Tensor::Uninitialized(dtype, std::move(shape));
  if (tensor.size() != std::ssize(values)) {
    Fail(tensor.TypeString(), " needs ", tensor.size(), " elements, not ", values.size());
  }
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.Set(i, convert(dtype, values[i]));
  return tensor;
}

}  // namespace

int64_t CheckedByteSize(DType dtype, std::span<const int64_t> shape) {
  static const int64_t kPhysicalMemory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (shape.size() > kMaxRank) Fail("rank ", shape.size(), " is over the limit of ", kMaxRank);
  int64_t bytes = ByteWidth(dtype);
  bool overflows = false;
  bool empty = false;
  for (int64_t extent : shape) {
    if (extent < 0) Fail(Describe(dtype, shape), " has a negative dimension");
    empty |= extent == 0;
    overflows |= __builtin_mul_overflow(bytes, extent, &bytes);
  }
  if (empty) return 0;
  if (overflows || bytes > kPhysicalMemory) {
    FailAs(Error::Kind::kExhausted, Describe(dtype, shape),
           " is larger than this machine's memory");
  }
  return bytes;
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::shared_ptr<void> data,
               Residence residence)
    : dtype_(dtype), residence_(residence), shape_(std::move(shape)), data_(std::move(data)) {
  uint64_t size = 1;  // Unsigned: extents before a zero may overflow harmlessly.
  for (int64_t extent : shape_) size *= extent;
  size_ = static_cast<int64_t>(size);
}

Tensor Tensor::Uninitialized(DType dtype, std::vector<int64_t> shape) {
  const int64_t bytes = CheckedByteSize(dtype, shape);
  if (dtype == DType::kString) {
    return {dtype, std::move(shape), std::make_shared<std::string[]>(bytes / ByteWidth(dtype))};
  }
  static constexpr std::align_val_t kAlignment{kTensorAlignment};
  std::shared_ptr<void> data(::operator new(bytes, kAlignment),
                             [](void* memory) { ::operator delete(memory, kAlignment); });
  return {dtype, std::move(shape), std::move(data)};
}

Tensor Tensor::Zeros(DType dtype, std::vector<int64_t> shape) {
  Tensor tensor = Uninitialized(dtype, std::move(shape));
  if (dtype != DType::kString) std::memset(tensor.data(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::FromInts(DType dtype, std::vector<int64_t> shape,
                        const std::vector<int64_t>& values) {
  return FromValues(dtype, std::move(shape), values, Scalar::FromInt);
}

Tensor Tensor::FromDoubles(DType dtype, std::vector<int64_t> shape,
                           const std::vector<double>& values) {
  return FromValues(dtype, std::move(shape), values, Scalar::FromDouble);
}

Tensor Tensor::FromPackedBytes(DType dtype, std::vector<int64_t> shape, std::string_view bytes) {
  if (dtype == DType::kString) Fail("strings cannot be read from raw bytes");
  const int64_t needed = PackedByteSize(dtype, CheckedByteSize(dtype, shape) / ByteWidth(dtype));
  if (needed != std::ssize(bytes)) {
    Fail(Describe(dtype, shape), " needs ", needed, " bytes, not ", bytes.size());
  }
  Tensor tensor = Uninitialized(dtype, std::move(shape));
  const int bits = BitWidth(dtype);
  if (bits >= 8 && dtype != DType::kBool) {
    std::ranges::copy(bytes, tensor.data<char>());
    return tensor;
  }
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.Set(i,
               Scalar::FromBits(dtype, static_cast<uint8_t>(bytes[i * bits / 8]) >> i * bits % 8));
  }
  return tensor;
}

std::string Tensor::ToPackedBytes() const {
  if (dtype_ == DType::kString) Fail("strings cannot be written as raw bytes");
  const int bits = BitWidth(dtype_);
  if (bits >= 8) return std::string(bytes());
  std::string packed(PackedByteSize(dtype_, size_), '\0');
  for (int64_t i = 0; i < size_; ++i) {
    char& byte = packed[i * bits / 8];
    byte = static_cast<char>(byte | (data<uint8_t>()[i] & ((1 << bits) - 1)) << i * bits % 8);
  }
  return packed;
}

Scalar Tensor::Get(int64_t offset) const {
  return Scalar::Read(dtype_, data() + offset * ByteWidth(dtype_));
}

void Tensor::Set(int64_t offset, Scalar value) const {
  (value.type() == dtype_ ? value : value.To(dtype_)).Write(data() + offset * ByteWidth(dtype_));
}

Tensor Tensor::Clone() const {
  Tensor copy = Uninitialized(dtype_, shape_);
  if (dtype_ == DType::kString) {
    std::copy_n(data<std::string>(), size_, copy.data<std::string>());
  } else {
    std::copy_n(data(), byte_size(), copy.data());
  }
  return copy;
}

std::string Tensor::TypeString() const { return Describe(dtype_, shape_); }

}  // namespace weft
