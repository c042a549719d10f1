#include "base/scalar.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

namespace weft {
namespace {

using Specials = FloatFormat::Specials;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t LowBits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

uint64_t SignBit(FloatFormat format) {
  return uint64_t{1} << (format.exponent_bits + format.mantissa_bits);
}

uint64_t LargestFiniteBits(FloatFormat format) {
  const uint64_t ones = SignBit(format) - 1;
  if (format.specials == Specials::kIeee) return ones - (uint64_t{1} << format.mantissa_bits);
  return format.specials == Specials::kAllOnesIsNan ? ones - 1 : ones;
}

// f8e8m0, the format with no mantissa, has neither a sign nor a zero.
double Decode(FloatFormat format, uint64_t bits) {
  const uint64_t magnitude = bits & (SignBit(format) - 1);
  const double sign = (bits & SignBit(format)) != 0 ? -1 : 1;
  if (format.specials == Specials::kMinusZeroIsNan && bits == SignBit(format)) return kNan;
  if (magnitude > LargestFiniteBits(format)) {
    const bool infinite =
        format.specials == Specials::kIeee && magnitude == LargestFiniteBits(format) + 1;
    return std::copysign(infinite ? kInfinity : kNan, sign);
  }
  const int exponent = static_cast<int>(magnitude >> format.mantissa_bits);
  const bool normal = exponent > 0 || format.mantissa_bits == 0;
  const uint64_t significand =
      (magnitude & LowBits(format.mantissa_bits)) | (uint64_t{normal} << format.mantissa_bits);
  return sign * std::ldexp(static_cast<double>(significand),
                           (normal ? exponent : 1) - format.bias - format.mantissa_bits);
}

uint64_t Encode(FloatFormat format, double value) {
  const bool is_power_of_two_format = format.mantissa_bits == 0;
  const uint64_t sign = std::signbit(value) && !is_power_of_two_format ? SignBit(format) : 0;
  const uint64_t largest = LargestFiniteBits(format);
  if (std::isnan(value)) {
    if (format.specials == Specials::kMinusZeroIsNan) return SignBit(format);
    if (format.specials == Specials::kNone) return SignBit(format);
    if (format.specials == Specials::kAllOnesIsNan) return sign | (largest + 1);
    return sign | (largest + 1) | (uint64_t{1} << (format.mantissa_bits - 1));
  }
  uint64_t magnitude = largest + 1;
  if (std::isfinite(value)) {
    const int lowest_exponent = (is_power_of_two_format ? 0 : 1) - format.bias;
    const int exponent =
        value == 0 ? lowest_exponent : std::max(std::ilogb(value), lowest_exponent);
    // A significand that rounds up carries into the exponent field.
    const auto significand = static_cast<int64_t>(
        std::nearbyint(std::ldexp(std::fabs(value), format.mantissa_bits - exponent)));
    const int64_t field =
        int64_t{exponent + format.bias - 1} * (int64_t{1} << format.mantissa_bits);
    magnitude = std::max<int64_t>(field + significand, 0);
  }
  if (magnitude > largest) {
    if (format.specials == Specials::kMinusZeroIsNan) return SignBit(format);
    return sign | (format.specials == Specials::kNone ? largest : largest + 1);
  }
  return magnitude == 0 && format.specials == Specials::kMinusZeroIsNan ? 0 : sign | magnitude;
}

template <typename Int>
int64_t Saturate(double value) {
  using Limits = std::numeric_limits<Int>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return static_cast<int64_t>(Limits::max());
  return static_cast<int64_t>(static_cast<Int>(value));
}

// Rounds once: going through double would round a 64-bit integer twice.
template <typename Int>
Scalar IntToFloat(DType type, Int value) {
  return Scalar::FromDouble(
      type, type == DType::kF64 ? static_cast<double>(value) : static_cast<float>(value));
}

}  // namespace

Scalar Scalar::FromInt(DType type, int64_t value) {
  if (IsFloat(type)) return IntToFloat(type, value);
  Scalar result;
  result.type_ = type;
  const int spare = 64 - BitWidth(type);
  if (type == DType::kBool) {
    result.int_ = value != 0;
  } else if (IsSigned(type)) {
    result.int_ = static_cast<int64_t>(static_cast<uint64_t>(value) << spare) >> spare;
  } else {
    result.int_ = static_cast<int64_t>(value & LowBits(BitWidth(type)));
  }
  return result;
}

Scalar Scalar::FromDouble(DType type, double value) {
  if (type == DType::kBool) return FromInt(type, value != 0);
  if (type == DType::kU64) return FromInt(type, Saturate<uint64_t>(value));
  if (type == DType::kU32) return FromInt(type, Saturate<uint32_t>(value));
  if (!IsFloat(type)) {
    return FromInt(type,
                   BitWidth(type) == 64 ? Saturate<int64_t>(value) : Saturate<int32_t>(value));
  }
  Scalar result;
  result.type_ = type;
  result.float_ = type == DType::kF64 ? value : static_cast<float>(value);
  if (BitWidth(type) < 32) {
    result.float_ = Decode(FormatOf(type), Encode(FormatOf(type), result.float_));
  }
  return result;
}

Scalar Scalar::To(DType type) const {
  if (IsFloat(type_)) return FromDouble(type, float_);
  if (type_ == DType::kU64 && IsFloat(type)) return IntToFloat(type, static_cast<uint64_t>(int_));
  return FromInt(type, int_);
}

Scalar Scalar::FromBits(DType type, uint64_t bits) {
  if (!IsFloat(type)) return FromInt(type, static_cast<int64_t>(bits));
  Scalar result;
  result.type_ = type;
  if (type == DType::kF64) {
    result.float_ = std::bit_cast<double>(bits);
  } else if (type == DType::kF32) {
    result.float_ = std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else {
    result.float_ = Decode(FormatOf(type), bits & LowBits(BitWidth(type)));
  }
  return result;
}

Scalar Scalar::Read(DType type, const void* address) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, ByteWidth(type));
  return FromBits(type, bits);
}

Scalar Scalar::Highest(DType type) {
  if (type == DType::kF64) return FromDouble(type, std::numeric_limits<double>::max());
  if (type == DType::kF32) return FromDouble(type, std::numeric_limits<float>::max());
  if (IsFloat(type)) return FromBits(type, LargestFiniteBits(FormatOf(type)));
  return FromBits(type, LowBits(BitWidth(type) - IsSigned(type)));
}

Scalar Scalar::Lowest(DType type) {
  if (type == DType::kF8E8M0) return FromBits(type, 0);
  if (IsFloat(type)) return FromDouble(type, -Highest(type).float_);
  return FromInt(type, IsSigned(type) ? ~Highest(type).int_ : 0);
}

double Scalar::as_double() const { return IsFloat(type_) ? float_ : To(DType::kF64).float_; }

uint64_t Scalar::bits() const {
  if (!IsFloat(type_)) return int_ & LowBits(8 * ByteWidth(type_));
  if (type_ == DType::kF64) return std::bit_cast<uint64_t>(float_);
  if (type_ == DType::kF32) return std::bit_cast<uint32_t>(static_cast<float>(float_));
  return Encode(FormatOf(type_), float_);
}

void Scalar::Write(void* address) const {
  const uint64_t pattern = bits();
  std::memcpy(address, &pattern, ByteWidth(type_));
}

std::string Scalar::ToString() const {
  if (type_ == DType::kU64) return std::to_string(static_cast<uint64_t>(int_));
  if (!IsFloat(type_)) return std::to_string(int_);
  char text[32];
  char* end = type_ == DType::kF64
                  ? std::to_chars(text, std::end(text), float_).ptr
                  : std::to_chars(text, std::end(text), static_cast<float>(float_)).ptr;
  return {text, end};
}

}  // namespace weft
