#include "ops/rows.h"

#include <utility>

#include "ops/definition.h"

namespace weft::ops {

Rows::Rows(Builder& b, Shape shape, Axes axes, bool keep_dims)
    : b_(b), shape_(std::move(shape)), axes_(std::move(axes)), keep_dims_(keep_dims) {
  for (int axis = 0; axis < std::ssize(shape_); ++axis) {
    inner_.push_back(Select(axes_.Has(axis), shape_[axis], 1));
    outer_.push_back(Select(axes_.Has(axis), 1, shape_[axis]));
  }
  if (!keep_dims) outer_ = axes_.Drop(shape_);
}

Indices Rows::Point(const Indices& row, const Indices& r) const {
  // Each axis has size 1 in `outer` or in `inner`, so a sum picks the other.
  Indices point = keep_dims_ ? row : axes_.Restore(row, Indices(r.size(), 0));
  for (size_t axis = 0; axis < r.size(); ++axis) point[axis] = point[axis] + r[axis];
  return point;
}

Value Rows::Reduce(ExprKind kind, const Element& element) const {
  return b_.Reduce(outer_, inner_, kind, [&](const Indices& row, const Indices& r) {
    return element(Point(row, r), row);
  });
}

Value Rows::Mean(const Element& element) const {
  const Value sums = Reduce(ExprKind::kAdd, element);
  return b_.Map(outer_,
                [&](const Indices& row) { return sums(row) / Cast(sums.dtype(), length()); });
}

Value Rows::Map(const Element& element) const {
  return b_.Map(shape_, [&](const Indices& i) {
    if (!keep_dims_) return element(i, axes_.Drop(i));
    Indices row;
    for (int axis = 0; axis < std::ssize(i); ++axis)
      row.push_back(Select(axes_.Has(axis), 0, i[axis]));
    return element(i, row);
  });
}

Reducer ArgExtremum(bool greatest, bool last) {
  using Tuple = Reducer::Tuple;
  const auto identity = [=](const Tuple& element) -> Tuple {
    const Reducer values = Reducer::Of(greatest ? ExprKind::kMax : ExprKind::kMin);
    const DType position = element[1].type();
    return {values.identity({element[0]})[0],
            Expr(last ? Scalar::Lowest(position) : Scalar::Highest(position))};
  };
  const auto combine = [=](const Tuple& state, const Tuple& incoming) -> Tuple {
    const auto beats = [&](const Expr& x, const Expr& y) {
      return (greatest ? x > y : x < y) | (Ne(x, x) & Eq(y, y));
    };
    const Expr preferred = last ? incoming[1] > state[1] : incoming[1] < state[1];
    const Expr wins = beats(incoming[0], state[0]) | (preferred & !beats(state[0], incoming[0]));
    return {Select(wins, incoming[0], state[0]), Select(wins, incoming[1], state[1])};
  };
  return {identity, combine};
}

}  // namespace weft::ops
