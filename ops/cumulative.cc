#include "ops/cumulative.h"

#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

Value AccumulateAlong(Builder& b, const OperatorCall& call, ExprKind kind, const Value& x,
                      int axis) {
  const auto mirror = [&](const Indices& i) {
    return Flag(call, "reverse") ? Replace(i, axis, x.dim(axis) - 1 - i[axis]) : i;
  };
  const Value prefixes = b.Scan(x.shape(), axis, kind, [&](const Indices& i) {
    if (!Flag(call, "exclusive")) return Widen(x(mirror(i)));
    return When(i[axis] > 0, Widen(x(mirror(Replace(i, axis, i[axis] - 1)))),
                kind == ExprKind::kMul ? 1 : 0);
  });
  if (!Flag(call, "reverse")) return Converted(b, prefixes, x.dtype());
  return b.Map(x.shape(), [&](const Indices& i) { return Cast(x.dtype(), prefixes(mirror(i))); });
}

Operator Cumulative(ExprKind kind) {
  return Define({"exclusive", "reverse"}, [=](Builder& b, const OperatorCall& call) {
    const Value& x = call.input(0);
    RequireRankAtLeast(x, 1, "the input");
    const Expr axis = Axes(b, {ReadIndex(b, call.input(1), "the axis")}, x.rank())[0];
    if (const auto known = axis.AsInt()) {
      return AccumulateAlong(b, call, kind, x, static_cast<int>(*known));
    }
    const Value merged = Reshaped(b, x, AroundAxis(b, x.shape(), axis));
    return Reshaped(b, AccumulateAlong(b, call, kind, merged, 1), x.shape());
  });
}

// A matrix whose columns are the indices of the elements that are not zero.
Value NonZero(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const auto is_set = [&](const Indices& i) { return Cast(DType::kBool, x(i)); };
  const Value ranks = b.Scan({x.size()}, 0, ExprKind::kAdd, [&](const Indices& i) {
    return Cast(DType::kI64, is_set(Unflatten(x.shape(), i[0])));
  });
  const Value total =
      b.Map({}, [&](const Indices&) { return ranks({x.size() - 1}, x.size() > 0); });
  const Value blank = b.Map({x.rank(), ReadSize(b, total, "a count")},
                            [](const Indices&) { return Constant(DType::kI64, 0); });
  if (x.rank() == 0) return blank;
  return b.Scatter(blank, x.shape(), {x.rank()},
                   [&](const Indices& i, const Indices& axis, Store& store) {
                     const Expr rank = Cast(DType::kIndex, ranks({FlatOffset(x.shape(), i)}));
                     store.indices = {axis[0], rank - 1};
                     store.value = Pick(i, axis[0]);
                     store.mask = is_set(i);
                   });
}

Value Compress(Builder& b, const OperatorCall& call) {
  RequireRank(call.input(1), 1, "the condition");
  const Value x =
      call.has("axis") ? call.input(0) : Reshaped(b, call.input(0), {call.input(0).size()});
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", 0), x.rank());
  const Value condition = b.Map({Min(call.input(1).dim(0), x.dim(axis))},
                                [&](const Indices& i) { return call.input(1)(i); });
  const Value kept = b.Call("NonZero", {condition});
  return b.Map(Replace(x.shape(), axis, kept.dim(1)), [&](const Indices& i) {
    return x(Replace(i, axis, Cast(DType::kIndex, kept({0, i[axis]}))));
  });
}

}  // namespace

Registry CumulativeOperators() {
  return {
      {"Compress", Define({"axis"}, Compress)},
      {"CumProd", Cumulative(ExprKind::kMul)},
      {"CumSum", Cumulative(ExprKind::kAdd)},
      {"NonZero", Define({}, NonZero)},
  };
}

}  // namespace weft::ops
