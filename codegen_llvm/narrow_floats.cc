#include "codegen_llvm/narrow_floats.h"

#include <cmath>
#include <cstdint>

#include "base/scalar.h"

namespace weft::codegen {
namespace {

using Specials = FloatFormat::Specials;

constexpr uint32_t kInfinityBits = 0x7f800000;
constexpr uint32_t kNanBits = 0x7fc00000;

Expr U32(uint32_t value) { return Constant(DType::kU32, value); }
Expr BitsOf(const Expr& value) { return Bitcast(DType::kU32, value); }
Expr PowerOfTwo(int exponent) { return Constant(DType::kF32, std::ldexp(1, exponent)); }

// A format, in the terms in which its bits line up with those of f32.
struct Layout : FloatFormat {
  explicit Layout(DType type)
      : FloatFormat(FormatOf(type)), largest(static_cast<uint32_t>(Scalar::Highest(type).bits())) {}

  uint32_t largest;
  int sign_position = exponent_bits + mantissa_bits;
  uint32_t sign_bit = 1U << sign_position;
  int dropped_bits = 23 - mantissa_bits;
  uint32_t rebias = static_cast<uint32_t>(127 - bias) << 23;
  int denormal_exponent = 1 - bias - mantissa_bits;
};

}  // namespace

Expr DecodeFloat(DType type, const Expr& bits) {
  if (type == DType::kBF16) return Bitcast(DType::kF32, bits << 16);
  if (type == DType::kF8E8M0) {
    // Its lowest power of two is a denormal in f32.
    const Expr power = Max(bits << 23, U32(1 << 22));
    return Bitcast(DType::kF32, Select(Eq(bits, 255), U32(kNanBits), power));
  }
  const Layout format(type);
  const Expr magnitude = bits & (format.sign_bit - 1);
  const Expr denormal =
      Cast(DType::kF32, Cast(DType::kI32, magnitude)) * PowerOfTwo(format.denormal_exponent);
  Expr result = Select(magnitude < (1 << format.mantissa_bits), BitsOf(denormal),
                       (magnitude << format.dropped_bits) + format.rebias);
  if (format.specials == Specials::kIeee) {
    result = Select(magnitude > format.largest, result | kInfinityBits, result);
  } else if (format.specials == Specials::kAllOnesIsNan) {
    result = Select(magnitude > format.largest, U32(kNanBits), result);
  } else if (format.specials == Specials::kMinusZeroIsNan) {
    result = Select(Eq(bits, format.sign_bit), U32(kNanBits), result);
  }
  return Bitcast(DType::kF32, result | ((bits >> format.sign_position) << 31));
}

Expr EncodeFloat(DType type, const Expr& value) {
  const Expr bits = BitsOf(value);
  const Expr absolute = bits & 0x7fffffff;
  if (type == DType::kF8E8M0) {
    // With no mantissa, ties round up.
    return Select(absolute < (3 << 21), U32(0), Min((absolute + (1 << 22)) >> 23, U32(255)));
  }
  const Layout format(type);
  // Adding just under a half, and one more if the result would be odd, rounds to even.
  const Expr odd = (absolute >> format.dropped_bits) & 1;
  Expr magnitude = (absolute - format.rebias + ((1 << (format.dropped_bits - 1)) - 1) + odd) >>
                   format.dropped_bits;
  if (format.rebias != 0) {
    // A float addition rounds at the fixed position of a denormal's last bit.
    const Expr rounder = PowerOfTwo(format.denormal_exponent + 23);
    const Expr denormal = BitsOf(Bitcast(DType::kF32, absolute) + rounder) - BitsOf(rounder);
    magnitude = Select(absolute < format.rebias + (1 << 23), denormal, magnitude);
  }
  const Expr sign = (bits >> 31) << format.sign_position;
  const Expr is_nan = absolute > kInfinityBits;
  const Expr past_largest = U32(format.largest + 1);
  switch (format.specials) {
    case Specials::kIeee:
      return sign | Select(is_nan, past_largest | (1 << (format.mantissa_bits - 1)),
                           Min(magnitude, past_largest));
    case Specials::kAllOnesIsNan:
      return sign | Min(magnitude, past_largest);
    case Specials::kMinusZeroIsNan:
      return Select(magnitude > format.largest, U32(format.sign_bit),
                    Select(Eq(magnitude, 0), magnitude, sign | magnitude));
    case Specials::kNone:
      break;
  }
  return Select(is_nan, U32(format.sign_bit), sign | Min(magnitude, U32(format.largest)));
}

}  // namespace weft::codegen
