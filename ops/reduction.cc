#include "ops/reduction.h"

#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/rows.h"

namespace weft::ops {
namespace {

using enum ExprKind;

// Gives one value a row, in any type.
using RowFunction = std::function<Value(Builder&, const Rows&, const Value& x)>;
using Function = Expr (*)(const Expr&);

Operator Reduction(RowFunction reduce) {
  return Define({"keepdims", "noop_with_empty_axes"}, [=](Builder& b, const OperatorCall& call) {
    const Value& x = call.input(0);
    std::vector<Expr> list;
    if (call.has_input(1)) list = ReadList(b, call.input(1), "the axes");
    const bool all = list.empty() && !Flag(call, "noop_with_empty_axes");
    const Rows rows(b, x.shape(),
                    all ? Axes::Range(0, x.rank(), x.rank()) : Axes(b, list, x.rank()),
                    Flag(call, "keepdims", true));
    return Converted(b, reduce(b, rows, x), x.dtype());
  });
}

// after(the reduction of before(x))
Operator Reduction(ExprKind kind, Function before = Widen, Function after = nullptr) {
  return Reduction([=](Builder& b, const Rows& rows, const Value& x) {
    const bool logical = x.dtype() == DType::kBool && (kind == kMin || kind == kMax);
    const Value reduced =
        rows.Reduce(logical ? (kind == kMin ? kAnd : kOr) : kind,
                    [&](const Indices& i, const Indices&) { return before(x(i)); });
    if (after == nullptr) return reduced;
    return b.Map(rows.outer(), [&](const Indices& row) { return after(reduced(row)); });
  });
}

Expr Magnitude(const Expr& x) { return Abs(Widen(x)); }
Expr Square(const Expr& x) { return Widen(x) * Widen(x); }
Expr FloatSquare(const Expr& x) { return Square(WidenToFloat(x)); }

Value Mean(Builder&, const Rows& rows, const Value& x) {
  const DType type = IsSigned(x.dtype())     ? DType::kI64
                     : IsUnsigned(x.dtype()) ? DType::kU64
                                             : ComputeType(x.dtype());
  return rows.Mean([&](const Indices& i, const Indices&) { return Cast(type, x(i)); });
}

constexpr int64_t kExponentBias = 1023;
constexpr int kFractionBits = 52;

Expr PowerOfTwo(const Expr& exponent) {
  return Bitcast(DType::kF64, (exponent + kExponentBias) << kFractionBits);
}

// The f64 x * 2^exponent, as a factor near 1 and a new exponent. Zeros, infinities and NaN stay.
Reducer::Tuple SplitOffExponent(const Expr& x, const Expr& exponent) {
  const Expr biased = Bitcast(DType::kI64, Abs(x)) >> kFractionBits;
  const Expr own = Min(biased - kExponentBias, kExponentBias - 1);
  return {x * PowerOfTwo(-own), exponent + own};
}

// Floats keep their exponents apart. Otherwise one partial product could overflow while another is
// zero, and give NaN.
Value Multiply(Builder& b, const Rows& rows, const Value& x) {
  if (!IsFloat(x.dtype())) {
    return rows.Reduce(kMul, [&](const Indices& i, const Indices&) { return Widen(x(i)); });
  }
  using Tuple = Reducer::Tuple;
  const Expr zero = Constant(DType::kI64, 0);
  const Reducer reducer = {
      [&](const Tuple&) { return Tuple{1.0, zero}; },
      [](const Tuple& p, const Tuple& q) { return SplitOffExponent(p[0] * q[0], p[1] + q[1]); }};
  const Values parts =
      b.Reduce(rows.outer(), rows.inner(), reducer, [&](const Indices& row, const Indices& r) {
        return SplitOffExponent(Cast(DType::kF64, x(rows.Point(row, r))), zero);
      });
  return b.Map(rows.outer(), [&](const Indices& row) {
    const Expr exponent = Clamp(parts[1](row), -2 * (kExponentBias - 1), 2 * kExponentBias);
    return parts[0](row) * PowerOfTwo(exponent / 2) * PowerOfTwo(exponent - exponent / 2);
  });
}

Value Peaks(const Rows& rows, const Value& x) {
  return rows.Reduce(kMax, [&](const Indices& i, const Indices&) { return WidenToFloat(x(i)); });
}

// log(sum(exp(x - shift))) for each row.
Value ShiftedLogSumExp(Builder& b, const Rows& rows, const Value& x, const Value& shift) {
  const Value sums = rows.Reduce(kAdd, [&](const Indices& i, const Indices& row) {
    return Exp(WidenToFloat(x(i)) - shift(row));
  });
  return b.Map(rows.outer(), [&](const Indices& row) { return Log(sums(row)); });
}

Value LogSumExp(Builder& b, const Rows& rows, const Value& x) {
  const Value peaks = Peaks(rows, x);
  // Subtracting an infinite peak would turn an infinite result into NaN.
  const Value shift = b.Map(rows.outer(), [&](const Indices& row) {
    return Select(Abs(peaks(row)) < kInfinity, peaks(row), Constant(peaks.dtype(), 0));
  });
  const Value logs = ShiftedLogSumExp(b, rows, x, shift);
  return b.Map(rows.outer(), [&](const Indices& row) { return logs(row) + shift(row); });
}

// The position of each row's extremum, along the one axis that rows span.
Value FindExtremum(Builder& b, const Rows& rows, const Value& x, int axis, bool greatest,
                   bool last) {
  const bool fits_i32 = x.dim(axis).bounds().upper <= INT32_MAX;
  const Values found = b.Reduce(rows.outer(), rows.inner(), ArgExtremum(greatest, last),
                                [&](const Indices& row, const Indices& r) -> Reducer::Tuple {
                                  return {Widen(x(rows.Point(row, r))),
                                          Cast(fits_i32 ? DType::kI32 : DType::kI64, r[axis])};
                                });
  return Converted(b, found[1], DType::kI64);
}

Operator ArgReduction(bool greatest) {
  return Define(
      {"axis", "keepdims", "select_last_index"}, [=](Builder& b, const OperatorCall& call) {
        const Value& x = call.input(0);
        const int axis = NormalizeAxis(call.Get<int64_t>("axis", 0), x.rank());
        const Rows rows(b, x.shape(), Axes::Range(axis, axis + 1, x.rank()),
                        Flag(call, "keepdims", true));
        b.Require((x.dim(axis) > 0) | Eq(Product(rows.outer()), 0), "the axis must not be empty");
        return FindExtremum(b, rows, x, axis, greatest, Flag(call, "select_last_index"));
      });
}

Operator AlongAxis(Value (*define)(Builder&, const Rows&, const Value& x, int axis)) {
  return Define({"axis"}, [=](Builder& b, const OperatorCall& call) {
    const Value& x = call.input(0);
    RequireFloat(x, "the input");
    const int axis = NormalizeAxis(call.Get<int64_t>("axis", -1), x.rank());
    return define(b, Rows(b, x.shape(), Axes::Range(axis, axis + 1, x.rank())), x, axis);
  });
}

Value Softmax(Builder& b, const Rows& rows, const Value& x, int) {
  const Value peaks = Peaks(rows, x);
  const Value powers =
      rows.Map([&](const Indices& i, const Indices& row) { return Exp(Widen(x(i)) - peaks(row)); });
  const Value sums = rows.Reduce(kAdd, [&](const Indices& i, const Indices&) { return powers(i); });
  const Value scales = b.Map(rows.outer(), [&](const Indices& row) { return 1.0 / sums(row); });
  return rows.Map([&](const Indices& i, const Indices& row) {
    return Cast(x.dtype(), powers(i) * scales(row));
  });
}

Value LogSoftmax(Builder& b, const Rows& rows, const Value& x, int) {
  const Value peaks = Peaks(rows, x);
  const Value logs = ShiftedLogSumExp(b, rows, x, peaks);
  return rows.Map([&](const Indices& i, const Indices& row) {
    return Cast(x.dtype(), Widen(x(i)) - peaks(row) - logs(row));
  });
}

Value Hardmax(Builder& b, const Rows& rows, const Value& x, int axis) {
  const Value first = FindExtremum(b, rows, x, axis, /*greatest=*/true, /*last=*/false);
  return rows.Map([&](const Indices& i, const Indices& row) {
    return Cast(x.dtype(), Eq(first(row), Cast(DType::kI64, i[axis])));
  });
}

}  // namespace

Registry ReductionOperators() {
  return {
      {"ArgMax", ArgReduction(/*greatest=*/true)},
      {"ArgMin", ArgReduction(/*greatest=*/false)},
      {"Hardmax", AlongAxis(Hardmax)},
      {"LogSoftmax", AlongAxis(LogSoftmax)},
      {"ReduceL1", Reduction(kAdd, Magnitude)},
      {"ReduceL2", Reduction(kAdd, FloatSquare, Sqrt)},
      {"ReduceLogSum", Reduction(kAdd, WidenToFloat, Log)},
      {"ReduceLogSumExp", Reduction(LogSumExp)},
      {"ReduceMax", Reduction(kMax)},
      {"ReduceMean", Reduction(Mean)},
      {"ReduceMin", Reduction(kMin)},
      {"ReduceProd", Reduction(Multiply)},
      {"ReduceSum", Reduction(kAdd)},
      {"ReduceSumSquare", Reduction(kAdd, Square)},
      {"Softmax", AlongAxis(Softmax)},
  };
}

}  // namespace weft::ops
