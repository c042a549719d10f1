#ifndef WEFT_OPS_BROADCAST_H_
#define WEFT_OPS_BROADCAST_H_

#include <functional>
#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "ir/expr.h"
#include "ir/value.h"

// NumPy's broadcasting, for sizes that may be known only at run time.

namespace weft::ops {

// The shape to which all of `shapes` broadcast. Requires that there is one.
Shape BroadcastShapes(Builder& b, const std::vector<Shape>& shapes);

// Requires that `from` broadcasts to `to`. `what` names its tensor.
void RequireBroadcastsTo(Builder& b, const Shape& from, const Shape& to, std::string_view what);

// The indices into `from` for the point `i` of `to`, to which it broadcasts.
Indices BroadcastIndices(const Builder& b, const Shape& from, const Shape& to, const Indices& i);

// The element of `x` at the point `i` of `to`.
inline Expr BroadcastLoad(const Builder& b, const Value& x, const Shape& to, const Indices& i) {
  return x(BroadcastIndices(b, x.shape(), to, i));
}

// Maps `element` over the broadcast elements of `inputs`.
Value MapBroadcast(Builder& b, const std::vector<Value>& inputs,
                   const std::function<Expr(const std::vector<Expr>&)>& element);

}  // namespace weft::ops

#endif  // WEFT_OPS_BROADCAST_H_
