#include "ir/algebra.h"

#include <utility>

#include "ir/polynomial.h"
#include "ir/traverse.h"

namespace weft {

std::optional<Expr> ExactQuotient(const Expr& a, const Expr& b) {
  const auto [quotient, remainder] = Divide(Polynomial(a), Polynomial(b));
  if (!remainder.is_zero() || b.AsInt() == 0) return std::nullopt;
  return quotient.ToExpr();
}

std::optional<Linear> AsLinear(const Expr& x, const Expr& variable) {
  if (variable.is(ExprKind::kConstant)) return Linear{x, 0};
  const auto [stride, base] = Divide(Polynomial(x), Polynomial(variable));
  Linear linear{base.ToExpr(), stride.ToExpr()};
  if (Contains(linear.base, variable) || Contains(linear.stride, variable)) return std::nullopt;
  return linear;
}

std::vector<Expr> Terms(const Expr& x) {
  if (x.is(ExprKind::kAdd)) return x.operands();
  if (x.AsInt() == 0) return {};
  return {x};
}

}  // namespace weft
