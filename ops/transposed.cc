#include "ops/transposed.h"

#include <string>
#include <vector>

#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/window.h"

namespace weft::ops {
namespace {

// Adds each tap of each window into its place in the image. `columns` is indexed by image,
// channel, tap and window.
//
// To gather instead of scattering, write a padded position as stride * step + phase. Only every
// stride-th tap reaches a given phase, and it does so from consecutive windows as `step` grows.
Value SumWindows(Builder& b, const Value& columns, const Window& window) {
  const int rank = window.rank();
  const Shape planes = Before(columns.shape(), 2);
  Shape steps;
  Shape candidates;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    steps.push_back(b.AsDimension(CeilDiv(window.input[axis] + window.pads_before[axis], stride)));
    candidates.push_back(window.dilations[axis] == 1 ? CeilDiv(window.kernel[axis], stride)
                                                     : window.kernel[axis]);
  }
  const Value phases =
      b.Reduce(Join({planes, ToShape(window.strides), steps}), candidates, ExprKind::kAdd,
               [&](const Indices& i, const Indices& r) {
                 Indices taps;
                 Indices windows;
                 Expr reaches = true;
                 for (int axis = 0; axis < rank; ++axis) {
                   const int64_t stride = window.strides[axis];
                   const Expr& phase = i[2 + axis];
                   taps.push_back(window.dilations[axis] == 1 ? r[axis] * stride + phase : r[axis]);
                   const Expr lead = taps[axis] * window.dilations[axis] - phase;
                   windows.push_back(i[2 + rank + axis] - lead / stride);
                   reaches = reaches & Eq(lead % stride, 0) & (taps[axis] < window.kernel[axis]) &
                             InRange(windows[axis], window.output[axis]);
                 }
                 return Widen(columns(Join({Before(i, 2), taps, windows}), reaches));
               });
  return b.Map(Join({planes, window.input}), [&](const Indices& i) {
    Indices phase;
    Indices step;
    for (int axis = 0; axis < rank; ++axis) {
      const Expr padded = i[2 + axis] + window.pads_before[axis];
      phase.push_back(padded % window.strides[axis]);
      step.push_back(padded / window.strides[axis]);
    }
    return phases(Join({Before(i, 2), phase, step}));
  });
}

// The sliding window that has `output` as its output.
Window TransposedWindow(Builder& b, const OperatorCall& call, const Shape& output,
                        const Shape& kernel) {
  const int rank = static_cast<int>(output.size());
  Window window{.kernel = kernel,
                .output = output,
                .strides = WindowAttribute(call, "strides", rank, 1),
                .dilations = WindowAttribute(call, "dilations", rank, 1)};
  const Ints pads = WindowAttribute(call, "pads", 2 * rank, 0);
  const Ints extra = WindowAttribute(call, "output_padding", rank, 0);
  const std::string padding =
      Choice(call, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Shape wanted;
  if (call.has("output_shape")) {
    // Some exporters include the batch and the channels.
    const bool is_full = std::ssize(call.Get<Ints>("output_shape")) == rank + 2;
    wanted =
        From(ToShape(WindowAttribute(call, "output_shape", is_full ? rank + 2 : rank, 0)), -rank);
  }
  for (int axis = 0; axis < rank; ++axis) {
    const Expr full = (output[axis] - 1) * window.strides[axis] + window.Span(axis) + extra[axis];
    Expr before = padding == "VALID" ? 0 : pads[axis];
    Expr size = padding == "VALID" ? full : full - before - pads[rank + axis];
    if (!wanted.empty() || padding.starts_with("SAME")) {
      size = wanted.empty() ? output[axis] * window.strides[axis] : wanted[axis];
      const Expr total = Max(full - size, 0);
      before = padding == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    window.input.push_back(b.AsDimension(size));
    window.pads_before.push_back(before);
    window.pads_after.push_back(full - size - before);
  }
  return window;
}

Value ConvTranspose(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Value& weights = call.input(1);
  CommonType(call.inputs);
  RequireRankAtLeast(x, 3, "the input");
  RequireRank(weights, x.rank(), "the weights");
  const int rank = x.rank() - 2;
  if (call.has("kernel_shape")) {
    const Shape kernel = ToShape(WindowAttribute(call, "kernel_shape", rank, 1));
    RequireShape(b, weights, Join({Before(weights.shape(), 2), kernel}), "the weights");
  }
  const Window window = TransposedWindow(b, call, From(x.shape(), 2), From(weights.shape(), 2));
  const int64_t groups = CountAttribute(call, "group", 1);
  const Expr channels = Divided(
      b, b.RequireEqual(x.dim(1), weights.dim(0), "the channels of the input and the weights"),
      groups, "the channels");
  const Expr& filters = weights.dim(1);
  if (call.has_input(2)) RequireShape(b, call.input(2), {groups * filters}, "the bias");

  const Shape taps = Join({window.kernel, window.output});
  const Value columns = b.Contract(
      Join({{x.dim(0), groups, filters}, taps}), {channels},
      [&](const Indices& i, const Indices& r) {
        return Widen(x(Join({{i[0], i[1] * channels + r[0]}, From(i, -rank)})));
      },
      [&](const Indices& i, const Indices& r) {
        return Widen(weights(Join({{i[1] * channels + r[0]}, Before(From(i, 2), 1 + rank)})));
      });
  const Value sums =
      SumWindows(b, Reshaped(b, columns, Join({{x.dim(0), groups * filters}, taps})), window);
  return b.Map(sums.shape(), [&](const Indices& i) {
    return Cast(x.dtype(), call.has_input(2) ? sums(i) + Widen(call.input(2)({i[1]})) : sums(i));
  });
}

Value Col2Im(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireRank(x, 3, "the input");
  const Shape image = ReadShape(b, call.input(1));
  const Shape block = ReadShape(b, call.input(2));
  if (image.size() != block.size()) Fail("the image and the block differ in rank");
  const Window window = SlidingWindow(b, call, image, block);
  const Expr channels = Divided(b, x.dim(1), Product(block), "the rows of the input");
  b.Require(Eq(x.dim(2), Product(window.output)), "the input has {} blocks, not {}",
            {x.dim(2), Product(window.output)});
  const Value numbers = x.dtype() == DType::kBool ? Converted(b, x, DType::kI32) : x;
  const Value columns = Reshaped(b, numbers, Join({{x.dim(0), channels}, block, window.output}));
  return Converted(b, SumWindows(b, columns, window), x.dtype());
}

Value MaxUnpool(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireRankAtLeast(x, 3, "the input");
  RequireShape(b, call.input(1), x.shape(), "the indices");
  if (!call.has("kernel_shape")) Fail("the attribute kernel_shape is missing");
  const Shape kernel = ToShape(WindowAttribute(call, "kernel_shape", x.rank() - 2, 1));
  const Shape shape = call.has_input(2)
                          ? ReadShape(b, call.input(2))
                          : Join({Before(x.shape(), 2),
                                  TransposedWindow(b, call, From(x.shape(), 2), kernel).input});
  const Value zeros =
      b.Map({Product(shape)}, [&](const Indices&) { return Constant(x.dtype(), 0); });
  const Value flat = b.Call("ScatterElements", {zeros, Reshaped(b, call.input(1), {x.size()}),
                                                Reshaped(b, x, {x.size()})});
  return Reshaped(b, flat, shape);
}

}  // namespace

Registry TransposedOperators() {
  return {
      {"Col2Im", Define({"dilations", "pads", "strides"}, Col2Im)},
      {"ConvTranspose", Define({"auto_pad", "dilations", "group", "kernel_shape", "output_padding",
                                "output_shape", "pads", "strides"},
                               ConvTranspose)},
      {"MaxUnpool", Define({"kernel_shape", "pads", "strides"}, MaxUnpool)},
  };
}

}  // namespace weft::ops
