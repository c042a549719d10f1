#ifndef WEFT_OPS_WINDOW_H_
#define WEFT_OPS_WINDOW_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "ir/expr.h"
#include "ir/registry.h"

// The geometry of sliding windows, for convolution, pooling and their kin.

namespace weft::ops {

// An attribute of `count` integers, each at least `minimum` and small enough
// that window arithmetic cannot overflow. By default, all are `minimum`.
std::vector<int64_t> WindowAttribute(const OperatorCall& call, std::string_view name, int count,
                                     int64_t minimum);

// Each member has one entry for each spatial axis.
struct Window {
  Shape input;
  Shape kernel;
  Shape output;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  std::vector<Expr> pads_before;
  std::vector<Expr> pads_after;
  bool overhangs = false;  // Whether windows may reach past the padding.

  int rank() const { return static_cast<int>(input.size()); }
  // How far a window reaches along `axis`, with its dilation.
  Expr Span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  // Where tap `k` of window `o` lies in the input. It may be in the padding.
  Indices Position(const Indices& o, const Indices& k) const;
  // Whether a position lies in the input.
  Expr Inside(const Indices& position) const;
};

// Reads the attributes strides, dilations, pads, auto_pad and ceil_mode, and
// checks kernel_shape against `kernel`.
Window SlidingWindow(Builder& b, const OperatorCall& call, const Shape& input, const Shape& kernel);

}  // namespace weft::ops

#endif  // WEFT_OPS_WINDOW_H_
