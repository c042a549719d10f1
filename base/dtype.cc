#include "base/dtype.h"

#include <array>
#include <string>

namespace weft {
namespace {

enum class Family : uint8_t { kOther, kFloat, kSigned, kUnsigned };
using enum DType;
using enum Family;
using enum FloatFormat::Specials;

struct Info {
  DType type;
  std::string_view name;
  int bits;
  Family family;
  FloatFormat format = {};
};

constexpr Info kTypes[] = {
    {kBool, "bool", 8, kOther},
    {kString, "string", 8 * sizeof(std::string), kOther},
    {kIndex, "index", 64, kSigned},
    {kI2, "i2", 2, kSigned},
    {kI4, "i4", 4, kSigned},
    {kI8, "i8", 8, kSigned},
    {kI16, "i16", 16, kSigned},
    {kI32, "i32", 32, kSigned},
    {kI64, "i64", 64, kSigned},
    {kU2, "u2", 2, kUnsigned},
    {kU4, "u4", 4, kUnsigned},
    {kU8, "u8", 8, kUnsigned},
    {kU16, "u16", 16, kUnsigned},
    {kU32, "u32", 32, kUnsigned},
    {kU64, "u64", 64, kUnsigned},
    {kF4E2M1, "f4e2m1", 4, kFloat, {2, 1, 1, kNone}},
    {kF8E4M3FN, "f8e4m3fn", 8, kFloat, {4, 3, 7, kAllOnesIsNan}},
    {kF8E4M3FNUZ, "f8e4m3fnuz", 8, kFloat, {4, 3, 8, kMinusZeroIsNan}},
    {kF8E5M2, "f8e5m2", 8, kFloat, {5, 2, 15, kIeee}},
    {kF8E5M2FNUZ, "f8e5m2fnuz", 8, kFloat, {5, 2, 16, kMinusZeroIsNan}},
    {kF8E8M0, "f8e8m0", 8, kFloat, {8, 0, 127, kAllOnesIsNan}},
    {kF16, "f16", 16, kFloat, {5, 10, 15, kIeee}},
    {kBF16, "bf16", 16, kFloat, {8, 7, 127, kIeee}},
    {kF32, "f32", 32, kFloat},
    {kF64, "f64", 64, kFloat},
};

constexpr auto kByNumber = [] {
  std::array<Info, static_cast<int>(kIndex) + 1> table{};
  for (const Info& info : kTypes) table[static_cast<int>(info.type)] = info;
  return table;
}();

const Info& InfoOf(DType type) { return kByNumber[static_cast<int>(type)]; }

}  // namespace

std::string_view Name(DType type) { return InfoOf(type).name; }

std::optional<DType> ParseDType(std::string_view name) {
  for (const Info& info : kTypes) {
    if (info.name == name) return info.type;
  }
  return std::nullopt;
}

std::optional<DType> DTypeFromOnnx(int number) {
  if (number < 0 || number >= static_cast<int>(kIndex) || kByNumber[number].bits == 0) {
    return std::nullopt;
  }
  return static_cast<DType>(number);
}

int BitWidth(DType type) { return InfoOf(type).bits; }
int ByteWidth(DType type) { return (BitWidth(type) + 7) / 8; }
bool IsFloat(DType type) { return InfoOf(type).family == kFloat; }
bool IsSigned(DType type) { return InfoOf(type).family == kSigned; }
bool IsUnsigned(DType type) { return InfoOf(type).family == kUnsigned; }
FloatFormat FormatOf(DType type) { return InfoOf(type).format; }

DType ComputeType(DType type) {
  if (IsFloat(type)) return type == kF64 ? kF64 : kF32;
  if (BitWidth(type) < 8) return IsSigned(type) ? kI8 : kU8;
  return type;
}

}  // namespace weft
