#include "ops/window.h"

#include "ops/definition.h"

namespace weft::ops {

std::vector<int64_t> WindowAttribute(const OperatorCall& call, std::string_view name, int count,
                                     int64_t minimum) {
  constexpr int64_t kMaximum = int64_t{1} << 30;
  Ints values = call.Get<Ints>(name, Ints(count, minimum));
  if (std::ssize(values) != count) {
    Fail("attribute '", name, "' must have ", count, " values, not ", values.size());
  }
  for (int64_t value : values) {
    if (value < minimum || value > kMaximum) {
      Fail("attribute '", name, "' holds ", value, ", which is outside [", minimum, ", ", kMaximum,
           "]");
    }
  }
  return values;
}

Indices Window::Position(const Indices& o, const Indices& k) const {
  Indices position;
  for (int axis = 0; axis < rank(); ++axis) {
    position.push_back(o[axis] * strides[axis] + k[axis] * dilations[axis] - pads_before[axis]);
  }
  return position;
}

Expr Window::Inside(const Indices& position) const {
  Expr inside = true;
  for (int axis = 0; axis < rank(); ++axis) {
    if (pads_before[axis].AsInt() != 0) inside = inside & (position[axis] >= 0);
    if (overhangs || pads_after[axis].AsInt() != 0)
      inside = inside & (position[axis] < input[axis]);
  }
  return inside;
}

Window SlidingWindow(Builder& b, const OperatorCall& call, const Shape& input,
                     const Shape& kernel) {
  const int rank = static_cast<int>(input.size());
  Window window = {.input = input,
                   .kernel = kernel,
                   .strides = WindowAttribute(call, "strides", rank, 1),
                   .dilations = WindowAttribute(call, "dilations", rank, 1)};
  const Ints pads = WindowAttribute(call, "pads", 2 * rank, 0);
  const Ints declared = WindowAttribute(call, "kernel_shape", rank, 1);
  const std::string mode =
      Choice(call, "auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  const bool same = mode.starts_with("SAME");
  if ((same || mode == "VALID") && pads != Ints(pads.size(), 0))
    Fail("attribute 'pads' cannot be combined with auto_pad ", mode);
  window.overhangs = Flag(call, "ceil_mode") && !same;

  for (int axis = 0; axis < rank; ++axis) {
    if (call.has("kernel_shape")) {
      b.RequireEqual(kernel[axis], declared[axis], "the size of the weights and kernel_shape");
    }
    b.Require(kernel[axis] > 0, "the window must not be empty");
    const int64_t stride = window.strides[axis];
    const Expr span = window.Span(axis);
    Expr before = pads[axis];
    Expr after = pads[rank + axis];
    Expr count = CeilDiv(input[axis], stride);
    if (same) {
      const Expr total = Max((count - 1) * stride + span - input[axis], 0);
      before = (mode == "SAME_LOWER" ? total + 1 : total) / 2;
      after = total - before;
    } else {
      const Expr padded = input[axis] + before + after;
      // Rounding up adds no window that would start after the input.
      count = window.overhangs
                  ? Min(CeilDiv(padded - span, stride) + 1, CeilDiv(input[axis] + before, stride))
                  : (padded - span) / stride + 1;
      b.Require(count >= 0, "a window of size {} does not fit a padded input of size {}",
                {span, padded});
    }
    window.pads_before.push_back(before);
    window.pads_after.push_back(after);
    window.output.push_back(b.AsDimension(count));
  }
  return window;
}

}  // namespace weft::ops
