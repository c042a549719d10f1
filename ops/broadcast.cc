#include "ops/broadcast.h"

#include <algorithm>

#include "ops/definition.h"

namespace weft::ops {
namespace {

Expr BroadcastSizes(Builder& b, const Expr& x, const Expr& y) {
  const Expr x_is_one = b.Simplify(Eq(x, 1));
  const Expr y_is_one = b.Simplify(Eq(y, 1));
  if (x == y || Proves(y_is_one)) return x;
  if (Proves(x_is_one)) return y;
  if (x_is_one == y_is_one) return b.RequireEqual(x, y, "the sizes to broadcast");
  b.Require(Eq(x, y) | x_is_one | y_is_one, "cannot broadcast size {} with size {}", {x, y});
  if (Proves(!y_is_one)) return y;
  return b.AsDimension(Select(x_is_one, y, x));
}

}  // namespace

Shape BroadcastShapes(Builder& b, const std::vector<Shape>& shapes) {
  size_t rank = 0;
  for (const Shape& shape : shapes) rank = std::max(rank, shape.size());
  Shape result(rank, 1);
  for (const Shape& shape : shapes) {
    for (size_t k = 0; k < shape.size(); ++k) {
      Expr& size = result[rank - shape.size() + k];
      size = BroadcastSizes(b, b.Simplify(size), b.Simplify(shape[k]));
    }
  }
  return result;
}

void RequireBroadcastsTo(Builder& b, const Shape& from, const Shape& to, std::string_view what) {
  if (from.size() > to.size()) {
    Fail("cannot broadcast ", what, " from rank ", from.size(), " to rank ", to.size());
  }
  for (size_t k = 0; k < from.size(); ++k) {
    const Expr& size = to[to.size() - from.size() + k];
    b.Require(Eq(from[k], size) | Eq(from[k], 1),
              absl::StrCat("cannot broadcast ", what, " from size {} to size {}"), {from[k], size});
  }
}

Indices BroadcastIndices(const Builder& b, const Shape& from, const Shape& to, const Indices& i) {
  Indices indices;
  for (size_t k = 0; k < from.size(); ++k) {
    const size_t axis = to.size() - from.size() + k;
    const Expr size = b.Simplify(from[k]);
    const bool whole = from[k] == to[axis] || size == b.Simplify(to[axis]);
    indices.push_back(whole ? i[axis] : i[axis] * b.Simplify(Select(Eq(size, 1), 0, 1)));
  }
  return indices;
}

Value MapBroadcast(Builder& b, const std::vector<Value>& inputs,
                   const std::function<Expr(const std::vector<Expr>&)>& element) {
  std::vector<Shape> shapes;
  for (const Value& input : inputs) {
    if (!input.defined()) Fail("input ", shapes.size(), " is missing");
    RequireRankAtLeast(input, 0, "each input");
    shapes.push_back(input.shape());
  }
  const Shape shape = BroadcastShapes(b, shapes);
  return b.Map(shape, [&](const Indices& i) {
    std::vector<Expr> elements;
    for (const Value& input : inputs) elements.push_back(BroadcastLoad(b, input, shape, i));
    return element(elements);
  });
}

}  // namespace weft::ops
