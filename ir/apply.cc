// The typing and the exact simplifications of scalar operations.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/error.h"
#include "ir/algebra.h"
#include "ir/expr.h"
#include "ir/expr_node.h"
#include "ir/index_rules.h"
#include "ir/traverse.h"

namespace weft {
namespace {

using enum ExprKind;

bool IsComparison(ExprKind kind) { return kind == kEq || kind == kLt || kind == kLe; }
bool IsLogical(ExprKind kind) { return kind >= kNot && kind <= kXor; }

size_t Arity(ExprKind kind) {
  if (kind == kSelect || kind == kFma) return 3;
  return kind == kNot || (kind >= kNeg && kind != kPow) ? 1 : 2;
}

bool Accepts(ExprKind kind, DType type) {
  if (type == DType::kString) return false;
  if (kind >= kSqrt) return IsFloat(type);
  if (kind == kFloorDiv || kind == kFloorMod) return type == DType::kIndex;
  if (kind == kShiftLeft || kind == kShiftRight) return IsInteger(type);
  if (IsLogical(kind)) return !IsFloat(type);
  return type != DType::kBool || IsComparison(kind) || kind == kMin || kind == kMax;
}

bool IsLiteral(const Expr& x) {
  return x.is(kConstant) && (x.type() == DType::kIndex || x.type() == DType::kF64);
}

bool IsZero(const Expr& x) { return x.is(kConstant) && x.constant().bits() == 0; }
bool IsOne(const Expr& x) { return x.is(kConstant) && x.constant().as_double() == 1; }

// Gives literals the type of the other operands, and returns it.
DType Unify(ExprKind kind, std::span<Expr> operands) {
  const auto firmness = [](const Expr& x) { return IsLiteral(x) ? IsFloat(x.type()) : 2; };
  const DType type = std::ranges::max(operands, {}, firmness).type();
  for (Expr& operand : operands) {
    if (operand.type() == type) continue;
    if (!IsLiteral(operand)) Fail(Name(kind), " cannot mix ", type, " and ", operand.type());
    operand = Cast(type, operand);
  }
  return type;
}

// The index behind an i64 that is known to be a size or a position.
std::optional<Expr> Lift(const Expr& x) {
  if (x.is(kCast) && x.operand(0).type() == DType::kIndex) return x.operand(0);
  const auto value = x.AsInt();
  if (value && *value >= -kMaxSymbolMagnitude && *value <= kMaxSymbolMagnitude) return *value;
  return std::nullopt;
}

// Does i64 arithmetic on sizes in the index algebra, where it simplifies.
std::optional<Expr> ApplyLifted(ExprKind kind, const std::vector<Expr>& operands) {
  std::vector<Expr> indices;
  for (const Expr& operand : operands) {
    const auto index = Lift(operand);
    if (!index) return std::nullopt;
    indices.push_back(*index);
  }
  if (kind == kDiv || kind == kRem) {
    // Truncating and rounding down only agree on these.
    if (!Proves(indices[0] >= 0) || !Proves(indices[1] >= 0)) return std::nullopt;
  } else if (kind >= kNot && kind <= kShiftRight) {
    return std::nullopt;
  }
  const Expr result = Apply(kind, indices);
  if (IsComparison(kind)) return result;
  // Large coefficients suggest hashing, which relies on wrapping.
  constexpr int64_t kLargestCoefficient = int64_t{1} << 24;
  for (const Expr& term : Terms(result)) {
    const int64_t coefficient = term.is(kMul) ? term.operands().back().AsInt().value_or(1) : 1;
    if (coefficient > kLargestCoefficient || coefficient < -kLargestCoefficient)
      return std::nullopt;
  }
  return Cast(DType::kI64, result);
}

// Whether `whole`, a tree of `kind`, already has `part` as a member.
bool Absorbs(ExprKind kind, const Expr& whole, const Expr& part) {
  return whole == part || (whole.is(kind) && (Absorbs(kind, whole.operand(0), part) ||
                                              Absorbs(kind, whole.operand(1), part)));
}

std::optional<Expr> SimplifyLogic(ExprKind kind, const Expr& a, const Expr& b) {
  if (kind == kNot) {
    if (a.is(kNot)) return a.operand(0);
    if (a.is(kLt) && a.operand(0).type() == DType::kIndex) return a.operand(0) >= a.operand(1);
  } else if (kind == kAnd || kind == kOr) {
    const bool neutral = kind == kAnd;
    if (a.is(kConstant)) return Proves(a) == neutral ? b : a;
    if (b.is(kConstant)) return Proves(b) == neutral ? a : b;
    if (Absorbs(kind, a, b)) return a;
    if (Absorbs(kind, b, a)) return b;
  } else if (kind == kMin || kind == kMax) {
    return kind == kMin ? a & b : a | b;
  }
  return std::nullopt;
}

// Only rules that hold for infinities, NaN and both zeros.
std::optional<Expr> SimplifyArithmetic(ExprKind kind, const Expr& a, const Expr& b) {
  const bool is_float = IsFloat(a.type());
  if ((kind == kMul || kind == kDiv) && IsOne(b)) return a;
  if (kind == kMul && IsOne(a)) return b;
  if ((kind == kSub || (kind == kAdd && !is_float)) && IsZero(b)) return a;
  if (kind == kAdd && !is_float && IsZero(a)) return b;
  if (kind == kAdd && !is_float && a.is(kSub) && a.operand(1) == b) return a.operand(0);
  if (kind == kNeg && a.is(kNeg)) return a.operand(0);
  if (kind == kDiv && is_float && b.is(kConstant)) {
    int exponent = 0;
    const double divisor = b.constant().as_double();
    if (std::fabs(std::frexp(divisor, &exponent)) == 0.5 && std::abs(exponent) < 100) {
      return a * (1 / divisor);
    }
  }
  if (IsComparison(kind) && !is_float && !a.node().has_checks && !b.node().has_checks) {
    if (a.bounds().upper < b.bounds().lower) return Expr(kind != kEq);
    if (a.bounds().lower > b.bounds().upper) return false;
  }
  return std::nullopt;
}

// Whether converting `x` to `type` loses nothing.
bool Preserves(DType type, const Expr& x) {
  const DType from = x.type();
  if (IsFloat(from)) return type == DType::kF64 || (type == DType::kF32 && from != DType::kF64);
  if (IsFloat(type) || type == DType::kU64 || from == DType::kU64) return false;
  return x.bounds().lower >= BoundsOf(type).lower && x.bounds().upper <= BoundsOf(type).upper;
}

}  // namespace

Expr Cast(DType type, const Expr& x) {
  if (x.type() == type) return x;
  if (type == DType::kString || x.type() == DType::kString) Unsupported("kernels have no strings");
  if (x.is(kConstant)) return Expr(x.constant().To(type));
  if (x.is(kCast) && Preserves(x.type(), x.operand(0))) return Cast(type, x.operand(0));
  return Seal(kCast, type, {x});
}

Expr Bitcast(DType type, const Expr& x) {
  if (x.type() == type) return x;
  if (BitWidth(type) != BitWidth(x.type())) Fail("cannot reinterpret ", x.type(), " as ", type);
  // A Scalar does not keep the payload of a NaN.
  if (x.is(kConstant)) {
    const Scalar result = Scalar::FromBits(type, x.constant().bits());
    if (result.bits() == x.constant().bits()) return Expr(result);
  }
  return Seal(kBitcast, type, {x});
}

Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  if (condition.type() != DType::kBool) Fail("select needs a bool, not ", condition.type());
  Expr arms[] = {if_true, if_false};
  const DType type = Unify(kSelect, arms);
  const auto& [a, b] = arms;
  if (condition.is(kConstant)) return Proves(condition) ? a : b;
  if (condition.is(kNot)) return Select(condition.operand(0), b, a);
  if (a == b && !condition.node().has_checks) return a;
  if (a.is(kLoad) && IsZero(b) && Absorbs(kAnd, a.mask(), condition)) return a;
  if (a.is(kSelect) && a.operand(0) == condition) return Select(condition, a.operand(1), b);
  if (b.is(kSelect) && b.operand(0) == condition) return Select(condition, a, b.operand(2));
  if (type == DType::kI64 && !condition.has_loads()) {
    const auto lifted_a = Lift(a);
    const auto lifted_b = Lift(b);
    if (lifted_a && lifted_b) return Cast(type, Select(condition, *lifted_a, *lifted_b));
  }
  // Where the arms agree whenever the condition holds, the second serves for both.
  if (type == DType::kIndex && condition.is(kEq) && !condition.has_loads()) {
    const ExprMapper assume = Substituter({{condition.operand(0), condition.operand(1)}});
    if (assume(a) == assume(b)) return b;
  }
  return Seal(kSelect, type, {condition, a, b});
}

Expr When(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return Select(condition, Guard(if_true, condition), if_false);
}

Expr Apply(ExprKind kind, std::vector<Expr> operands) {
  const bool is_chain = (kind == kAdd || kind == kMul) && operands.size() > 2;
  if (kind < kSelect || (operands.size() != Arity(kind) && !is_chain)) {
    Fail(Name(kind), " cannot be applied to ", operands.size(), " operands");
  }
  if (kind == kSelect) return Select(operands[0], operands[1], operands[2]);
  const DType type = Unify(kind, operands);
  if (is_chain && type != DType::kIndex) Fail(Name(kind), " of ", type, " takes two operands");
  if (type == DType::kIndex && kind == kDiv) kind = kFloorDiv;
  if (type == DType::kIndex && kind == kRem) kind = kFloorMod;
  if (!Accepts(kind, type)) Fail(Name(kind), " does not take ", type);
  if (kind == kFma && !IsFloat(type)) return operands[0] * operands[1] + operands[2];

  const DType result_type = IsComparison(kind) ? DType::kBool : type;
  if (ComputeType(type) != type) {
    for (Expr& operand : operands) operand = Cast(ComputeType(type), operand);
    return Cast(result_type, Apply(kind, std::move(operands)));
  }
  if (std::ranges::all_of(operands, [](const Expr& x) { return x.is(kConstant); })) {
    std::vector<Scalar> values;
    values.reserve(operands.size());
    for (const Expr& operand : operands) values.push_back(operand.constant());
    return Expr(Evaluate(kind, values));
  }
  if (type == DType::kIndex) return ApplyToIndices(kind, operands);
  if (type == DType::kI64) {
    if (auto lifted = ApplyLifted(kind, operands)) return *std::move(lifted);
  }
  const auto simplify = type == DType::kBool ? SimplifyLogic : SimplifyArithmetic;
  if (auto simpler = simplify(kind, operands.front(), operands.back())) return *std::move(simpler);
  return Seal(kind, result_type, std::move(operands));
}

}  // namespace weft
