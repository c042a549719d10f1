#ifndef WEFT_OPS_INTERPOLATION_H_
#define WEFT_OPS_INTERPOLATION_H_

#include <functional>
#include <vector>

#include "ir/expr.h"
#include "ir/value.h"

// Reading a tensor between its elements.

namespace weft::ops {

// One neighbour of a coordinate, along one axis.
struct Tap {
  Expr position;  // A whole number, but of a float type, and possibly outside the tensor.
  Expr weight;
  Expr is_read = true;  // If not, the neighbour counts as zero.
};

// The weight of a neighbour as a function of its distance, which is zero from `radius` on.
struct Filter {
  int radius;
  std::function<Expr(const Expr& distance)> weight;
};

Filter LinearFilter();
// Keys' cubic convolution, whose slope at distance 1 is `slope`.
Filter CubicFilter(double slope);

// The neighbours of `coordinate` that `filter` weighs, in ascending order.
std::vector<Tap> TapsAround(const Expr& coordinate, const Filter& filter);

// Whether the float `position` is that of one of `extent` elements.
Expr IsInside(const Expr& position, const Expr& extent);
// The index of the element that is closest to the whole number `position`, even if that is NaN.
Expr ClampToIndex(const Expr& position, const Expr& extent);

// The weighted sum of x[leading..., taps...] over each choice of one tap an axis, in `type`.
Expr Interpolate(const Value& x, const Indices& leading, const std::vector<std::vector<Tap>>& taps,
                 DType type);

// The float type in which elements of `type` are mixed.
DType MixingType(DType type);
// A mixture as an element of `type`. Integers round and saturate.
Expr FromMixture(DType type, const Expr& mixture);

}  // namespace weft::ops

#endif  // WEFT_OPS_INTERPOLATION_H_
