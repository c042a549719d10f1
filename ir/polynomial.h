#ifndef WEFT_IR_POLYNOMIAL_H_
#define WEFT_IR_POLYNOMIAL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/expr.h"

namespace weft {

// A coefficient times sorted atoms: index expressions that are not sums, products or constants.
struct Monomial {
  int64_t coefficient = 1;
  std::vector<Expr> atoms;

  Expr ToExpr() const;
  Bounds bounds() const;
  std::optional<Monomial> DividedBy(const Monomial& divisor) const;
  Monomial Gcd(const Monomial& other) const;
};

// The working form of an index expression: sorted, distinct terms, the constant last.
class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(const Expr& x);
  explicit Polynomial(std::vector<Monomial> terms);

  const std::vector<Monomial>& terms() const { return terms_; }
  bool is_zero() const { return terms_.empty(); }
  Expr ToExpr() const;
  Bounds bounds() const;

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const;
  Polynomial operator*(const Polynomial& other) const;

  // Whether this can be shown never to be negative, from the bounds and extents of its atoms.
  bool IsNonNegative() const;

 private:
  std::vector<Monomial> terms_;
};

struct Division {
  Polynomial quotient;
  Polynomial remainder;
};

// Takes as much out of `a` as is evidently a multiple of `b`: a == quotient * b + remainder.
Division Divide(const Polynomial& a, const Polynomial& b);

}  // namespace weft

#endif  // WEFT_IR_POLYNOMIAL_H_
