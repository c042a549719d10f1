#ifndef WEFT_IR_ALGEBRA_H_
#define WEFT_IR_ALGEBRA_H_

#include <optional>

#include "ir/expr.h"

// Questions about expressions of type index.

namespace weft {

// `a / b`, if that leaves no remainder whatever the symbols are. Assumes that
// `b` is not zero.
std::optional<Expr> ExactQuotient(const Expr& a, const Expr& b);

struct Linear {
  Expr base;
  Expr stride;
};

// Writes `x` as `base + stride * variable`, if it is so with neither part
// holding `variable`.
std::optional<Linear> AsLinear(const Expr& x, const Expr& variable);

// The terms whose sum is `x`.
std::vector<Expr> Terms(const Expr& x);

}  // namespace weft

#endif  // WEFT_IR_ALGEBRA_H_
