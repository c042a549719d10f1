#include "ops/pooling.h"

#include <algorithm>
#include <utility>

#include "ops/definition.h"
#include "ops/rows.h"
#include "ops/window.h"

namespace weft::ops {
namespace {

// Windows over the spatial axes of the first input.
struct Pool {
  Pool(Builder& b, const OperatorCall& call, bool global) : x(call.input(0)) {
    RequireRankAtLeast(x, global ? 2 : 3, "the input");
    const Shape image = From(x.shape(), 2);
    const int rank = x.rank() - 2;
    if (global) {
      const Ints ones(rank, 1);
      window = {image, image, Shape(rank, 1), ones, ones, Shape(rank, 0), Shape(rank, 0)};
    } else {
      call.Get<Ints>("kernel_shape");  // It has no default.
      window =
          SlidingWindow(b, call, image, ToShape(WindowAttribute(call, "kernel_shape", rank, 1)));
    }
    shape = Join({Before(x.shape(), 2), window.output});
  }

  // Tap `k` of the window at `i`, or zero in the padding.
  Expr Tap(const Indices& i, const Indices& k) const {
    return Widen(x(Join({Before(i, 2), window.Position(From(i, 2), k)}), Inside(i, k)));
  }
  Expr Inside(const Indices& i, const Indices& k) const {
    return window.Inside(window.Position(From(i, 2), k));
  }

  Value x;
  Window window;
  Shape shape;
};

// How many taps of window `o` lie in the input, or in the padded input.
Expr CountTaps(const Window& window, const Indices& o, bool with_padding) {
  const Indices start = window.Position(o, Indices(o.size(), 0));
  Expr count = 1;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const auto taps_before = [&](const Expr& position) {
      return Clamp(CeilDiv(position - start[axis], window.dilations[axis]), 0, window.kernel[axis]);
    };
    const Expr& after = window.pads_after[axis];
    Expr taps = window.kernel[axis];
    if (window.overhangs || (!with_padding && after.AsInt() != 0))
      taps = taps_before(window.input[axis] + (with_padding ? after : 0));
    if (!with_padding && window.pads_before[axis].AsInt() != 0) taps = taps - taps_before(0);
    count = count * taps;
  }
  return count;
}

Values Average(Builder& b, const OperatorCall& call, const Pool& pool) {
  RequireFloat(pool.x, "the input");
  const Value sums = b.Reduce(pool.shape, pool.window.kernel, ExprKind::kAdd,
                              [&](const Indices& i, const Indices& k) { return pool.Tap(i, k); });
  return {b.Map(pool.shape, [&](const Indices& i) {
    const Expr count = CountTaps(pool.window, From(i, 2), Flag(call, "count_include_pad"));
    return Cast(pool.x.dtype(), sums(i) / Cast(sums.dtype(), count));
  })};
}

Values Norm(Builder& b, const OperatorCall& call, const Pool& pool) {
  RequireFloat(pool.x, "the input");
  const auto p = static_cast<double>(call.Get<int64_t>("p", 2));
  if (p < 1) Fail("attribute 'p' must be at least 1, not ", p);
  const Value sums = b.Reduce(
      pool.shape, pool.window.kernel, ExprKind::kAdd,
      [&](const Indices& i, const Indices& k) { return FloatPower(Abs(pool.Tap(i, k)), p); });
  return {b.Map(pool.shape, [&](const Indices& i) {
    return Cast(pool.x.dtype(), FloatPower(sums(i), 1 / p));
  })};
}

// Where each window's first maximum lies in the flattened input.
Value MaximumOffsets(Builder& b, const OperatorCall& call, const Pool& pool) {
  const Window& window = pool.window;
  const Reducer reducer = ArgExtremum(/*greatest=*/true, /*last=*/false);
  const Value taps =
      b.Reduce(pool.shape, window.kernel, reducer, [&](const Indices& i, const Indices& k) {
        const Reducer::Tuple tap = {pool.Tap(i, k),
                                    Cast(DType::kI64, FlatOffset(window.kernel, k))};
        const Reducer::Tuple none = reducer.identity(tap);
        const Expr inside = pool.Inside(i, k);
        return Reducer::Tuple{Select(inside, tap[0], none[0]), Select(inside, tap[1], none[1])};
      })[1];
  return b.Map(pool.shape, [&](const Indices& i) {
    const Expr count = Cast(DType::kI64, Product(window.kernel));
    const Expr tap = Cast(DType::kIndex, Min(taps(i), count - 1));
    Shape image = window.input;
    Indices position = window.Position(From(i, 2), Unflatten(window.kernel, tap));
    if (Flag(call, "storage_order")) {
      std::ranges::reverse(image);
      std::ranges::reverse(position);
    }
    const Expr offset =
        FlatOffset(Join({Before(pool.shape, 2), image}), Join({Before(i, 2), position}));
    return Cast(DType::kI64, Select(taps(i) < count, offset, -1));
  });
}

Values Maximum(Builder& b, const OperatorCall& call, const Pool& pool) {
  const Value peaks = b.Reduce(
      pool.shape, pool.window.kernel, ExprKind::kMax, [&](const Indices& i, const Indices& k) {
        const Expr tap = pool.Tap(i, k);
        return Select(pool.Inside(i, k), tap, Reducer::Of(ExprKind::kMax).identity({tap})[0]);
      });
  Values results = {Converted(b, peaks, pool.x.dtype())};
  if (call.output_count > 1) results.push_back(MaximumOffsets(b, call, pool));
  return results;
}

using PoolFunction = Values (*)(Builder&, const OperatorCall&, const Pool&);

Operator Global(std::vector<std::string> attributes, PoolFunction define) {
  return {std::move(attributes), [=](Builder& b, const OperatorCall& call) {
            return define(b, call, Pool(b, call, /*global=*/true));
          }};
}

Operator Sliding(const std::string& attribute, PoolFunction define) {
  return {{"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides", attribute},
          [=](Builder& b, const OperatorCall& call) {
            return define(b, call, Pool(b, call, /*global=*/false));
          }};
}

}  // namespace

Registry PoolingOperators() {
  return {
      {"AveragePool", Sliding("count_include_pad", Average)},
      {"GlobalAveragePool", Global({}, Average)},
      {"GlobalLpPool", Global({"p"}, Norm)},
      {"GlobalMaxPool", Global({}, Maximum)},
      {"LpPool", Sliding("p", Norm)},
      {"MaxPool", Sliding("storage_order", Maximum)},
  };
}

}  // namespace weft::ops
