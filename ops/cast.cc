#include "ops/cast.h"

#include "ops/broadcast.h"
#include "ops/definition.h"

namespace weft::ops {
namespace {

// An f8e8m0 is the exponent field of an f32, so rounding is a carry into it.
Expr ToPowerOfTwo(const Expr& x, const OperatorCall& call) {
  constexpr int kMantissaBits = 23;
  constexpr int kNan = 255;
  const std::string mode = Choice(call, "round_mode", {"up", "down", "nearest"});
  const int carry = mode == "up"     ? (1 << kMantissaBits) - 1
                    : mode == "down" ? 0
                                     : 1 << (kMantissaBits - 1);
  const Expr value = Abs(Cast(DType::kF32, x));
  const Expr lowest = Constant(DType::kF32, Scalar::Lowest(DType::kF8E8M0).as_double());
  const Expr rounded = (Bitcast(DType::kU32, value) + carry) >> kMantissaBits;
  const Expr exponent = Select(value <= lowest, Constant(DType::kU32, 0), rounded);
  const Expr nan = Constant(DType::kU32, kNan);
  const Expr code = Flag(call, "saturate", true)
                        ? Select(Eq(value, value), Min(exponent, kNan - 1), nan)
                        : Select(value >= lowest, exponent, nan);
  return Bitcast(DType::kF8E8M0, Cast(DType::kU8, code));
}

// As Cast, but what is too large for a float of 8 bits or fewer becomes its largest value.
Expr SaturatingCast(DType type, const Expr& x) {
  if (!IsFloat(type) || BitWidth(type) > 8) return Cast(type, x);
  return Cast(type, Clamp(Cast(DType::kF32, x), Scalar::Lowest(type).as_double(),
                          Scalar::Highest(type).as_double()));
}

Value Convert(Builder& b, const OperatorCall& call, DType type) {
  const Value& x = call.input(0);
  if (x.dtype() == type) return x;
  return MapBroadcast(b, {x}, [&](const std::vector<Expr>& element) {
    if (type == DType::kF8E8M0) return ToPowerOfTwo(element[0], call);
    // Only these round to the nearest integer; see ONNX's technical notes on int4 and int2.
    if (IsFloat(x.dtype()) && IsInteger(type) && BitWidth(type) < 8) {
      return Cast(type, Apply(ExprKind::kRound, {Widen(element[0])}));
    }
    return Flag(call, "saturate", true) ? SaturatingCast(type, element[0]) : Cast(type, element[0]);
  });
}

DType Target(const OperatorCall& call) {
  call.Get<int64_t>("to");  // It has no default.
  return TypeAttribute(call, "to", DType::kF32);
}

Value CastTo(Builder& b, const OperatorCall& call) { return Convert(b, call, Target(call)); }

Value CastLike(Builder& b, const OperatorCall& call) {
  Attributes attributes = call.attributes;
  attributes["to"] = static_cast<int64_t>(call.input(1).dtype());
  return b.Call("Cast", {call.input(0)}, attributes);
}

Value BitCast(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const DType type = Target(call);
  if (BitWidth(type) != BitWidth(x.dtype()))
    Fail("cannot reinterpret ", x.dtype(), " as ", type, ", which has another width");
  return MapBroadcast(b, {x}, [&](const std::vector<Expr>& element) {
    // Memory must never hold a bool other than 0 or 1.
    if (type == DType::kBool) return Ne(Bitcast(DType::kU8, element[0]), 0);
    return Bitcast(type, x.dtype() == DType::kBool ? Cast(DType::kU8, element[0]) : element[0]);
  });
}

}  // namespace

Registry CastOperators() {
  return {
      {"BitCast", Define({"to"}, BitCast)},
      {"Cast", Define({"round_mode", "saturate", "to"}, CastTo)},
      {"CastLike", Define({"round_mode", "saturate"}, CastLike)},
  };
}

}  // namespace weft::ops
