#include "ops/arithmetic.h"

#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/operand_groups.h"

namespace weft::ops {
namespace {

using Elements = std::vector<Expr>;

void RequireInputCount(const OperatorCall& call, size_t count) {
  if (call.inputs.size() != count) Fail("expected ", count, " inputs, not ", call.inputs.size());
}

// Maps `element` over `count` inputs of one type.
Value MapAlike(Builder& b, const OperatorCall& call, size_t count,
               const std::function<Expr(const Elements&)>& element) {
  RequireInputCount(call, count);
  CommonType(call.inputs);
  return MapBroadcast(b, call.inputs, element);
}

Operator Elementwise(size_t count, std::function<Expr(const Elements&)> element) {
  return Define(
      {}, [=](Builder& b, const OperatorCall& call) { return MapAlike(b, call, count, element); });
}

Operator Unary(ExprKind kind) {
  return Elementwise(1, [=](const Elements& x) { return Apply(kind, x); });
}

Operator Binary(ExprKind kind) {
  return Elementwise(2, [=](const Elements& x) { return Apply(kind, x); });
}

Operator Swapped(ExprKind kind) {
  return Elementwise(2, [=](const Elements& x) { return Apply(kind, {x[1], x[0]}); });
}

Expr Fold(ExprKind kind, const Elements& x) {
  Expr result = Widen(x[0]);
  for (const Expr& next : From(x, 1)) result = Apply(kind, {result, Widen(next)});
  return result;
}

// Folds the inputs from left to right, and rounds to their type only at the end.
Operator Variadic(ExprKind kind, bool averages = false) {
  return Define({}, [=](Builder& b, const OperatorCall& call) {
    const DType type = CommonType(call.inputs);
    std::vector<Values> groups = InGroups(call.inputs);
    const auto fold = [&](const Elements& x) { return Fold(kind, x); };
    for (size_t k = 1; k < groups.size(); ++k) {
      groups[k].insert(groups[k].begin(), MapBroadcast(b, groups[k - 1], fold));
    }
    return MapBroadcast(b, groups.back(), [&](const Elements& x) {
      return Cast(type, averages ? fold(x) / call.inputs.size() : fold(x));
    });
  });
}

Expr Erf(const Elements& x) {
  return Cast(x[0].type(), Apply(ExprKind::kErf, {WidenToFloat(x[0])}));
}

Expr Sign(const Elements& x) {
  const DType type = x[0].type();
  const Expr rest = IsUnsigned(type) ? x[0] : Select(x[0] < 0, Constant(type, -1), x[0]);
  return Select(x[0] > 0, Constant(type, 1), rest);
}

// By repeated squaring. Past 63 only the bases 0, 1 and -1 do not overflow, and
// for them only the parity matters; so too below 0.
Expr IntegerPower(const Expr& base, const Expr& exponent) {
  constexpr int kBits = 6;
  const Expr given = Cast(DType::kI64, exponent);
  const Expr reduced = Select((given >= 0) & (given < (1 << kBits)), given, (given & 1) + 62);
  Expr result = Constant(base.type(), 1);
  Expr square = base;
  for (int bit = 0; bit < kBits; ++bit) {
    result = Select(Eq(reduced & (1 << bit), 0), result, result * square);
    square = square * square;
  }
  const Expr unit = Eq(IsSigned(base.type()) ? Abs(base) : base, 1);
  return Select((exponent < 0) & !unit, Constant(base.type(), 0), result);
}

Expr Power(const Expr& base, const Expr& exponent) {
  if (IsInteger(base.type()) && IsInteger(exponent.type())) return IntegerPower(base, exponent);
  const Expr x = WidenToFloat(base);
  if (exponent.is(ExprKind::kConstant)) return FloatPower(x, exponent.constant().as_double());
  const Expr y = WidenToFloat(exponent);
  const DType type = x.type() == y.type() ? x.type() : DType::kF64;
  return Apply(ExprKind::kPow, {Cast(type, x), Cast(type, y)});
}

Value Pow(Builder& b, const OperatorCall& call) {
  RequireInputCount(call, 2);
  return MapBroadcast(b, call.inputs,
                      [](const Elements& x) { return Cast(x[0].type(), Power(x[0], x[1])); });
}

Value Mod(Builder& b, const OperatorCall& call) {
  return MapAlike(b, call, 2, [&](const Elements& x) {
    const Expr rest = x[0] % x[1];
    if (Flag(call, "fmod") || IsUnsigned(rest.type())) return rest;
    return Select(Ne(rest, 0) & ((rest < 0) ^ (x[1] < 0)), rest + x[1], rest);
  });
}

Value BitShift(Builder& b, const OperatorCall& call) {
  call.Get<std::string>("direction");  // It has no default.
  const bool left = Choice(call, "direction", {"LEFT", "RIGHT"}) == "LEFT";
  return MapAlike(b, call, 2,
                  [&](const Elements& x) { return left ? x[0] << x[1] : x[0] >> x[1]; });
}

Value IsInf(Builder& b, const OperatorCall& call) {
  RequireFloat(call.input(0), "the input");
  return MapAlike(b, call, 1, [&](const Elements& x) {
    return (Eq(Widen(x[0]), kInfinity) & Flag(call, "detect_positive", true)) |
           (Eq(Widen(x[0]), -kInfinity) & Flag(call, "detect_negative", true));
  });
}

Value Clip(Builder& b, const OperatorCall& call) {
  CommonType(call.inputs);
  const Value& x = call.input(0);
  const auto bound = [&](int k, std::string_view what) {
    return call.has_input(k) ? OnlyElement(b, call.input(k), what) : Expr();
  };
  const Expr low = bound(1, "the minimum");
  const Expr high = bound(2, "the maximum");
  return b.Map(x.shape(), [&](const Indices& i) {
    const Expr raised = low.defined() ? Max(x(i), low) : x(i);
    return high.defined() ? Min(raised, high) : raised;
  });
}

Value Where(Builder& b, const OperatorCall& call) {
  RequireInputCount(call, 3);
  if (call.input(0).dtype() != DType::kBool)
    Fail("the condition must have type bool, not ", call.input(0).dtype());
  CommonType({call.input(1), call.input(2)});
  return MapBroadcast(b, call.inputs, [](const Elements& x) { return Select(x[0], x[1], x[2]); });
}

}  // namespace

Registry ArithmeticOperators() {
  using enum ExprKind;
  return {
      {"Abs", Unary(kAbs)},
      {"Acos", Unary(kAcos)},
      {"Acosh", Unary(kAcosh)},
      {"Add", Binary(kAdd)},
      {"And", Binary(kAnd)},
      {"Asin", Unary(kAsin)},
      {"Asinh", Unary(kAsinh)},
      {"Atan", Unary(kAtan)},
      {"Atanh", Unary(kAtanh)},
      {"BitShift", Define({"direction"}, BitShift)},
      {"BitwiseAnd", Binary(kAnd)},
      {"BitwiseNot", Unary(kNot)},
      {"BitwiseOr", Binary(kOr)},
      {"BitwiseXor", Binary(kXor)},
      {"Ceil", Unary(kCeil)},
      {"Clip", Define({}, Clip)},
      {"Cos", Unary(kCos)},
      {"Cosh", Unary(kCosh)},
      {"Div", Binary(kDiv)},
      {"Equal", Binary(kEq)},
      {"Erf", Elementwise(1, Erf)},
      {"Exp", Unary(kExp)},
      {"Floor", Unary(kFloor)},
      {"Greater", Swapped(kLt)},
      {"GreaterOrEqual", Swapped(kLe)},
      {"IsInf", Define({"detect_negative", "detect_positive"}, IsInf)},
      {"IsNaN", Elementwise(1, [](const Elements& x) { return Ne(x[0], x[0]); })},
      {"Less", Binary(kLt)},
      {"LessOrEqual", Binary(kLe)},
      {"Log", Unary(kLog)},
      {"Max", Variadic(kMax)},
      {"Mean", Variadic(kAdd, /*averages=*/true)},
      {"Min", Variadic(kMin)},
      {"Mod", Define({"fmod"}, Mod)},
      {"Mul", Binary(kMul)},
      {"Neg", Unary(kNeg)},
      {"Not", Unary(kNot)},
      {"Or", Binary(kOr)},
      {"Pow", Define({}, Pow)},
      {"Reciprocal", Elementwise(1, [](const Elements& x) { return 1 / x[0]; })},
      {"Round", Unary(kRound)},
      {"Sign", Elementwise(1, Sign)},
      {"Sin", Unary(kSin)},
      {"Sinh", Unary(kSinh)},
      {"Sqrt", Unary(kSqrt)},
      {"Sub", Binary(kSub)},
      {"Sum", Variadic(kAdd)},
      {"Tan", Unary(kTan)},
      {"Tanh", Unary(kTanh)},
      {"Where", Define({}, Where)},
      {"Xor", Binary(kXor)},
  };
}

}  // namespace weft::ops
