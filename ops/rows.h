#ifndef WEFT_OPS_ROWS_H_
#define WEFT_OPS_ROWS_H_

#include <functional>

#include "ir/builder.h"
#include "ir/expr.h"
#include "ir/value.h"
#include "ops/indexing.h"

namespace weft::ops {

// A tensor's elements, grouped into rows that each span some axes. Reductions,
// softmax and the norms are all written over it.
class Rows {
 public:
  // Of the point `i` of the tensor, which lies in `row`.
  using Element = std::function<Expr(const Indices& i, const Indices& row)>;

  // With `keep_dims`, tensors of one value a row have size 1 along `axes`;
  // without it they lack them.
  Rows(Builder& b, Shape shape, Axes axes, bool keep_dims = true);

  const Shape& outer() const { return outer_; }  // One point a row.
  const Shape& inner() const { return inner_; }  // The points of one row.
  Expr length() const { return Product(inner_); }
  Indices Point(const Indices& row, const Indices& r) const;

  // One value for each row.
  Value Reduce(ExprKind kind, const Element& element) const;
  Value Mean(const Element& element) const;
  // One value for each point of the tensor.
  Value Map(const Element& element) const;

 private:
  Builder& b_;
  Shape shape_;
  Axes axes_;
  bool keep_dims_;
  Shape outer_;
  Shape inner_;
};

// Reduces pairs of a value and its integer position to the greatest or least
// value, at its first or last position. A NaN beats every number.
Reducer ArgExtremum(bool greatest, bool last);

}  // namespace weft::ops

#endif  // WEFT_OPS_ROWS_H_
