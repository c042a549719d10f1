#include "ir/index_rules.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "ir/algebra.h"
#include "ir/expr_node.h"
#include "ir/polynomial.h"

namespace weft {
namespace {

using enum ExprKind;

const Polynomial& One() {
  static const auto* const kOne = new Polynomial(Expr(1));
  return *kOne;
}

bool IsBelow(const Polynomial& x, const Polynomial& limit) {
  return x.IsNonNegative() && (limit - x - One()).IsNonNegative();
}

// a == factor * high + low, with 0 <= low < factor, for a factor of the divisor.
struct Factored {
  Expr factor;
  Expr high;
  Expr low;
  Expr divisor;  // What is left of it.
};

// Finds the digits of a mixed-radix number that a division cannot see: in (16*j + lane) / 64 with
// lane < 16, only j matters.
std::optional<Factored> FactorOut(const Polynomial& a, const Polynomial& b) {
  if (b.terms().size() != 1) return std::nullopt;
  for (const Monomial& term : a.terms()) {
    if (term.atoms.empty()) continue;
    const Polynomial factor({term.Gcd(b.terms()[0])});
    if ((factor - One()).is_zero() || factor.bounds().lower < 0) continue;
    const auto [high, low] = Divide(a, factor);
    if (low.is_zero() || IsBelow(low, factor)) {
      return Factored{factor.ToExpr(), high.ToExpr(), low.ToExpr(),
                      Divide(b, factor).quotient.ToExpr()};
    }
  }
  return std::nullopt;
}

Expr FloorDiv(const Expr& a, const Expr& b) {
  if (b.bounds().upper <= 0) return 0;
  const Polynomial divisor(b);
  const auto [quotient, remainder] = Divide(Polynomial(a), divisor);
  const Expr whole = quotient.ToExpr();
  if (remainder.is_zero() || IsBelow(remainder, divisor)) return whole;
  if (const auto parts = FactorOut(remainder, divisor)) return whole + parts->high / parts->divisor;
  const Expr rest = remainder.ToExpr();
  if (rest.is(kFloorDiv)) return whole + rest.operand(0) / (rest.operand(1) * b);
  if (rest.is(kFloorMod)) {
    if (const auto digits = ExactQuotient(rest.operand(1), b)) {
      return whole + rest.operand(0) / b % *digits;
    }
  }
  return whole + Seal(kFloorDiv, DType::kIndex, {rest, b});
}

Expr FloorMod(const Expr& a, const Expr& b) {
  if (b.bounds().upper <= 0) return 0;
  const Polynomial divisor(b);
  const Polynomial remainder = Divide(Polynomial(a), divisor).remainder;
  Expr rest = remainder.ToExpr();
  if (remainder.is_zero() || IsBelow(remainder, divisor)) return rest;
  if (const auto parts = FactorOut(remainder, divisor)) {
    return parts->high % parts->divisor * parts->factor + parts->low;
  }
  if (rest.is(kFloorMod) && ExactQuotient(rest.operand(1), b)) return rest.operand(0) % b;
  return Seal(kFloorMod, DType::kIndex, {rest, b});
}

int64_t CountTermsWith(const Polynomial& x, ExprKind kind) {
  return std::ranges::count_if(x.terms(), [&](const Monomial& term) {
    return std::ranges::count(term.atoms, kind, &Expr::kind) > 0;
  });
}

// Undoes an Unflatten: writing a % b as a - a / b * b lets it cancel against a / b * b.
Polynomial JoinDigits(const Polynomial& sum) {
  const auto divisions = [](const Polynomial& x) {
    return CountTermsWith(x, kFloorDiv) + CountTermsWith(x, kFloorMod);
  };
  if (divisions(sum) < 2) return sum;
  for (const Monomial& term : sum.terms()) {
    const auto digit = std::ranges::find(term.atoms, kFloorMod, &Expr::kind);
    if (digit == term.atoms.end()) continue;
    const Polynomial a(digit->operand(0));
    const Polynomial b(digit->operand(1));
    const Polynomial quotient(FloorDiv(digit->operand(0), digit->operand(1)));
    const Polynomial scale = Divide(Polynomial({term}), Polynomial(*digit)).quotient;
    const Polynomial joined = sum + scale * (a - quotient * b - Polynomial(*digit));
    if (divisions(joined) < divisions(sum)) return JoinDigits(joined);
  }
  return sum;
}

bool ProvesAtMost(const Expr& a, const Expr& b) {
  return a.bounds().upper < b.bounds().lower || (Polynomial(b) - Polynomial(a)).IsNonNegative();
}

Expr Extreme(ExprKind kind, Expr a, Expr b) {
  if (ProvesAtMost(a, b)) return kind == kMin ? a : b;
  if (ProvesAtMost(b, a)) return kind == kMin ? b : a;
  if (Precedes(b, a)) std::swap(a, b);
  if (b.is(kConstant) && a.is(kind) && a.operand(1).is(kConstant)) {
    return Apply(kind, {a.operand(0), Apply(kind, {a.operand(1), b})});
  }
  return Seal(kind, DType::kIndex, {a, b});
}

// Writes `difference OP 0` with only positive terms on either side.
Expr Comparison(ExprKind kind, const Polynomial& difference) {
  std::vector<Monomial> positive;
  for (const Monomial& term : difference.terms()) {
    if (term.coefficient > 0) positive.push_back(term);
  }
  const Polynomial left(std::move(positive));
  Expr a = left.ToExpr();
  Expr b = (left - difference).ToExpr();
  if (kind == kEq) {
    if (Precedes(b, a)) std::swap(a, b);
    // min(n, 512) is 1 exactly when n is.
    if (a.is(kMin) && Proves(b < a.operand(1))) return Eq(a.operand(0), b);
    if (a.is(kMax) && Proves(b > a.operand(1))) return Eq(a.operand(0), b);
  }
  return Seal(kind, DType::kBool, {a, b});
}

Expr Less(const Expr& a, const Expr& b) {
  if (a.bounds().upper < b.bounds().lower) return true;
  const Polynomial difference = Polynomial(a) - Polynomial(b);
  if (a.bounds().lower > b.bounds().upper || difference.IsNonNegative()) return false;
  if ((Polynomial() - difference - One()).IsNonNegative()) return true;
  return Comparison(kLt, difference);
}

Expr Equal(const Expr& a, const Expr& b) {
  if (a == b) return true;
  if (Proves(Less(a, b)) || Proves(Less(b, a))) return false;
  return Comparison(kEq, Polynomial(a) - Polynomial(b));
}

}  // namespace

Expr ApplyToIndices(ExprKind kind, const std::vector<Expr>& operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  switch (kind) {
    case kAdd:
    case kMul: {
      Polynomial result(a);
      for (size_t i = 1; i < operands.size(); ++i) {
        result = kind == kAdd ? result + Polynomial(operands[i]) : result * Polynomial(operands[i]);
      }
      return (kind == kAdd ? JoinDigits(result) : result).ToExpr();
    }
    case kSub:
      return (Polynomial(a) - Polynomial(b)).ToExpr();
    case kNeg:
      return 0 - a;
    case kAbs:
      return Max(a, 0 - a);
    case kFloorDiv:
      return FloorDiv(a, b);
    case kFloorMod:
      return FloorMod(a, b);
    case kMin:
    case kMax:
      return Extreme(kind, a, b);
    case kEq:
      return Equal(a, b);
    case kLt:
      return Less(a, b);
    case kLe:
      return b.AsInt() == kPlusInfinity ? Expr(true) : Less(a, b + 1);
    default:
      return Seal(kind, DType::kIndex, operands);
  }
}

}  // namespace weft
