#ifndef WEFT_BASE_DTYPE_H_
#define WEFT_BASE_DTYPE_H_

#include <cstdint>
#include <optional>
#include <string_view>

namespace weft {

// Element types, numbered as in ONNX's TensorProto. In memory, types narrower
// than a byte take a whole one, sign-extended where signed; only files pack
// them.
enum class DType : uint8_t {
  kF32 = 1,
  kU8 = 2,
  kI8 = 3,
  kU16 = 4,
  kI16 = 5,
  kI32 = 6,
  kI64 = 7,
  kString = 8,
  kBool = 9,
  kF16 = 10,
  kF64 = 11,
  kU32 = 12,
  kU64 = 13,
  kBF16 = 16,
  kF8E4M3FN = 17,
  kF8E4M3FNUZ = 18,
  kF8E5M2 = 19,
  kF8E5M2FNUZ = 20,
  kU4 = 21,
  kI4 = 22,
  kF4E2M1 = 23,
  kF8E8M0 = 24,
  kU2 = 25,
  kI2 = 26,
  // Sizes and positions inside the compiler: 64 bits that never overflow. No
  // tensor has this type.
  kIndex = 64,
};

// The layout of a floating-point type narrower than f32.
struct FloatFormat {
  enum class Specials : uint8_t {
    kIeee,            // The top exponent holds the infinities and NaNs.
    kAllOnesIsNan,    // No infinity.
    kMinusZeroIsNan,  // No infinity and no negative zero.
    kNone,            // Every pattern is finite.
  };
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
};

std::string_view Name(DType type);  // "f32", "i64", "u8", "bool"
std::optional<DType> ParseDType(std::string_view name);
std::optional<DType> DTypeFromOnnx(int number);

int BitWidth(DType type);
int ByteWidth(DType type);  // In memory. A string element is a std::string.
bool IsFloat(DType type);
bool IsSigned(DType type);    // Signed integers, kIndex included.
bool IsUnsigned(DType type);  // Unsigned integers, bool excluded.
inline bool IsInteger(DType type) { return IsSigned(type) || IsUnsigned(type); }

// The type in which arithmetic on `type` happens: f32 for narrower floats, a
// byte for narrower integers, and otherwise `type` itself.
DType ComputeType(DType type);

// Requires a float type narrower than f32.
FloatFormat FormatOf(DType type);

template <typename Sink>
void AbslStringify(Sink& sink, DType type) {
  sink.Append(Name(type));
}

}  // namespace weft

#endif  // WEFT_BASE_DTYPE_H_
