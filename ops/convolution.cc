#include "ops/convolution.h"

#include "ops/definition.h"
#include "ops/window.h"

namespace weft::ops {
namespace {

// `x` with the window's padding written out as zeros.
Value ZeroPadded(Builder& b, const Value& x, const Window& window) {
  Shape shape = x.shape();
  for (int axis = 0; axis < window.rank(); ++axis)
    shape[axis + 2] = shape[axis + 2] + window.pads_before[axis] + window.pads_after[axis];
  if (shape == x.shape()) return x;
  for (Expr& size : shape) size = b.AsDimension(size);
  return b.Map(shape, [&](Indices i) {
    for (int axis = 0; axis < window.rank(); ++axis)
      i[axis + 2] = i[axis + 2] - window.pads_before[axis];
    return x(i, window.Inside(From(i, 2)));
  });
}

// With one input channel to a group, no operand is reused enough for a Contract.
Value ConvolveDepthwise(Builder& b, const Value& x, const Value& w, const Window& window,
                        const Shape& shape, const Expr& filters) {
  return b.Reduce(shape, window.kernel, ExprKind::kAdd, [&](const Indices& i, const Indices& k) {
    const Indices position = window.Position(From(i, 2), k);
    return Widen(x(Join({{i[0], i[1] / filters}, position}), window.Inside(position))) *
           Widen(w(Join({{i[1], 0}, k})));
  });
}

Value ConvolveGroups(Builder& b, const Value& x, const Value& w, Window window, const Shape& shape,
                     int64_t groups, const Expr& filters) {
  const Value padded = ZeroPadded(b, x, window);
  window.pads_before.assign(window.rank(), 0);
  const Expr& channels = w.dim(1);
  // The result's indices, as [n, group, filter, position...].
  const auto grouped = [&](const Indices& i) { return groups == 1 ? Insert(i, 1, 0) : i; };
  const Value sums = b.Contract(
      groups == 1 ? shape : Insert(Replace(shape, 1, filters), 1, groups), From(w.shape(), 1),
      [&](const Indices& point, const Indices& r) {
        const Indices i = grouped(point);
        return Widen(padded(
            Join({{i[0], i[1] * channels + r[0]}, window.Position(From(i, 3), From(r, 1))})));
      },
      [&](const Indices& point, const Indices& r) {
        const Indices i = grouped(point);
        return Widen(w(Insert(r, 0, i[1] * filters + i[2])));
      });
  return Reshaped(b, sums, shape);
}

Value Conv(Builder& b, const OperatorCall& call) {
  const DType type = CommonType(call.inputs);
  const Value& x = call.input(0);
  const Value& w = call.input(1);
  RequireRankAtLeast(x, 3, "the input");
  RequireRank(w, x.rank(), "the weights");
  const int64_t groups = call.Get<int64_t>("group", 1);
  const Expr filters = Divided(b, w.dim(0), groups, "the output channels");
  b.RequireEqual(x.dim(1), w.dim(1) * groups, "the input channels and those of the weights");
  const Window window = SlidingWindow(b, call, From(x.shape(), 2), From(w.shape(), 2));
  const Shape shape = Join({{x.dim(0), w.dim(0)}, window.output});
  const Value sums = groups > 1 && w.dim(1).AsInt() == 1
                         ? ConvolveDepthwise(b, x, w, window, shape, Max(filters, 1))
                         : ConvolveGroups(b, x, w, window, shape, groups, filters);
  if (!call.has_input(2)) return Converted(b, sums, type);
  const Value& bias = call.input(2);
  RequireRank(bias, 1, "the bias");
  b.RequireEqual(bias.dim(0), w.dim(0), "the size of the bias and the output channels");
  return b.Map(shape, [&](const Indices& i) { return Cast(type, sums(i) + Widen(bias({i[1]}))); });
}

}  // namespace

Registry ConvolutionOperators() {
  return {
      {"Conv", Define({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}, Conv)},
  };
}

}  // namespace weft::ops
