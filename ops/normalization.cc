#include "ops/normalization.h"

#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/rows.h"

namespace weft::ops {
namespace {

double Epsilon(const OperatorCall& call) { return call.Get<double>("epsilon", 1e-5F); }

struct Moments {
  Value mean;
  Value variance;
};

// Two passes, since the mean of squares loses the variance beside a large mean.
Moments MomentsOf(const Rows& rows, const Value& x) {
  RequireFloat(x, "the input");
  const Value mean = rows.Mean([&](const Indices& i, const Indices&) { return Widen(x(i)); });
  return {mean, rows.Mean([&](const Indices& i, const Indices& row) {
            const Expr centred = Widen(x(i)) - mean(row);
            return centred * centred;
          })};
}

Value InverseRoot(Builder& b, const Value& x, double epsilon) {
  return b.Map(x.shape(), [&](const Indices& i) { return 1.0 / Sqrt(Widen(x(i)) + epsilon); });
}

// Rows that span the axes from the attribute `axis` on.
Rows TrailingRows(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", -1), x.rank());
  return {b, x.shape(), Axes::Range(axis, x.rank(), x.rank())};
}

// normalized * scale + bias, where these are inputs 1 and, optionally, 2.
Value ScaleAndShift(Builder& b, const OperatorCall& call, const Rows& rows, DType type,
                    const Rows::Element& normalized) {
  const Shape& shape = call.input(0).shape();
  RequireBroadcastsTo(b, call.input(1).shape(), shape, "the scale");
  if (call.has_input(2)) RequireBroadcastsTo(b, call.input(2).shape(), shape, "the bias");
  return rows.Map([&](const Indices& i, const Indices& row) {
    const Expr x = normalized(i, row);
    const auto operand = [&](int k) {
      return Cast(x.type(), BroadcastLoad(b, call.input(k), shape, i));
    };
    return Cast(type, call.has_input(2) ? x * operand(1) + operand(2) : x * operand(1));
  });
}

Values LayerNormalization(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Rows rows = TrailingRows(b, call);
  const Moments moments = MomentsOf(rows, x);
  const Value inverse = InverseRoot(b, moments.variance, Epsilon(call));
  Values results = {
      ScaleAndShift(b, call, rows, x.dtype(), [&](const Indices& i, const Indices& row) {
        return (Widen(x(i)) - moments.mean(row)) * inverse(row);
      })};
  if (call.output_count > 1) {
    const DType stash = TypeAttribute(call, "stash_type", DType::kF32);
    results.push_back(Converted(b, moments.mean, stash));
    results.push_back(Converted(b, inverse, stash));
  }
  return results;
}

Value RmsNormalization(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireFloat(x, "the input");
  const Rows rows = TrailingRows(b, call);
  const Value squares =
      rows.Mean([&](const Indices& i, const Indices&) { return Widen(x(i)) * Widen(x(i)); });
  const Value inverse = InverseRoot(b, squares, Epsilon(call));
  return ScaleAndShift(
      b, call, rows, call.input(1).dtype(),
      [&](const Indices& i, const Indices& row) { return Widen(x(i)) * inverse(row); });
}

// Requires that inputs 1 to `last` have one value for each channel of input 0.
void RequirePerChannel(Builder& b, const OperatorCall& call, int last) {
  RequireRankAtLeast(call.input(0), 2, "the input");
  for (int k = 1; k <= last; ++k) {
    const std::string what = absl::StrCat("input ", k);
    RequireRank(call.input(k), 1, what);
    b.RequireEqual(call.input(k).dim(0), call.input(0).dim(1),
                   absl::StrCat("the size of ", what, " and the channels"));
  }
}

// Normalizes `x` over the axes from 2 on. `channel` finds the scale and bias.
Value NormalizeInstances(Builder& b, const OperatorCall& call, const Value& x,
                         const Builder::Element& channel) {
  const Rows rows(b, x.shape(), Axes::Range(2, x.rank(), x.rank()));
  const Moments moments = MomentsOf(rows, x);
  const Value inverse = InverseRoot(b, moments.variance, Epsilon(call));
  return rows.Map([&](const Indices& i, const Indices& row) {
    const auto operand = [&](int k) { return Cast(inverse.dtype(), call.input(k)({channel(i)})); };
    return Cast(x.dtype(),
                (Widen(x(i)) - moments.mean(row)) * (inverse(row) * operand(1)) + operand(2));
  });
}

Value InstanceNormalization(Builder& b, const OperatorCall& call) {
  RequirePerChannel(b, call, 2);
  return NormalizeInstances(b, call, call.input(0), [](const Indices& i) { return i[1]; });
}

Value GroupNormalization(Builder& b, const OperatorCall& call) {
  RequirePerChannel(b, call, 2);
  const Value& x = call.input(0);
  const int64_t groups = call.Get<int64_t>("num_groups");
  const Expr size = Divided(b, x.dim(1), groups, "the channels");
  const Value grouped = Reshaped(b, x, Insert(Replace(x.shape(), 1, size), 1, groups));
  return Reshaped(
      b, NormalizeInstances(b, call, grouped, [&](const Indices& i) { return i[1] * size + i[2]; }),
      x.shape());
}

Values BatchNormalization(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireFloat(x, "the input");
  if (x.rank() == 1) {  // A batch with one channel.
    OperatorCall column = call;
    column.inputs[0] = Reshaped(b, x, {x.dim(0), 1});
    Values results = BatchNormalization(b, column);
    results[0] = Reshaped(b, results[0], x.shape());
    return results;
  }
  RequirePerChannel(b, call, 4);
  const DType type = ComputeType(x.dtype());
  const Shape channels = {x.dim(1)};
  Moments moments = {call.input(3), call.input(4)};
  Values results(1);
  if (Flag(call, "training_mode")) {
    std::vector<Expr> others = {0};
    for (int axis = 2; axis < x.rank(); ++axis) others.emplace_back(axis);
    moments = MomentsOf(Rows(b, x.shape(), Axes(b, others, x.rank()), /*keep_dims=*/false), x);
    const double momentum = call.Get<double>("momentum", 0.9F);
    const auto running = [&](const Value& old, const Value& current) {
      return b.Map(channels, [&](const Indices& c) {
        return Cast(old.dtype(), Cast(type, old(c)) * momentum + current(c) * (1 - momentum));
      });
    };
    results.push_back(running(call.input(3), moments.mean));
    results.push_back(running(call.input(4), moments.variance));
  }
  const Value factor = b.Map(channels, [&](const Indices& c) {
    return Cast(type, call.input(1)(c)) / Sqrt(Cast(type, moments.variance(c)) + Epsilon(call));
  });
  results[0] = b.Map(x.shape(), [&](const Indices& i) {
    const Indices c = {i[1]};
    return Cast(x.dtype(), (Widen(x(i)) - Cast(type, moments.mean(c))) * factor(c) +
                               Cast(type, call.input(2)(c)));
  });
  return results;
}

Value MeanVarianceNormalization(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Rows rows(b, x.shape(), Axes(b, ToShape(call.Get<Ints>("axes", {0, 2, 3})), x.rank()));
  const Moments moments = MomentsOf(rows, x);
  const Value inverse = b.Map(
      rows.outer(), [&](const Indices& row) { return 1.0 / (Sqrt(moments.variance(row)) + 1e-9); });
  return rows.Map([&](const Indices& i, const Indices& row) {
    return Cast(x.dtype(), (Widen(x(i)) - moments.mean(row)) * inverse(row));
  });
}

Value LpNormalization(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireFloat(x, "the input");
  const auto p = static_cast<double>(call.Get<int64_t>("p", 2));
  if (p != 1 && p != 2) Fail("attribute 'p' must be 1 or 2, not ", p);
  const Rows rows(b, x.shape(), Axes(b, {call.Get<int64_t>("axis", -1)}, x.rank()));
  const Value sums = rows.Reduce(ExprKind::kAdd, [&](const Indices& i, const Indices&) {
    return FloatPower(Abs(Widen(x(i))), p);
  });
  const Value norms = b.Map(rows.outer(), [&](const Indices& row) {
    return Select(Eq(sums(row), 0), Constant(sums.dtype(), kInfinity),
                  FloatPower(sums(row), 1 / p));
  });
  // The reciprocal of a subnormal norm would overflow.
  return rows.Map([&](const Indices& i, const Indices& row) {
    return Cast(x.dtype(), Widen(x(i)) / norms(row));
  });
}

Value LocalResponseNormalization(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireFloat(x, "the input");
  RequireRankAtLeast(x, 2, "the input");
  const int64_t size = call.Get<int64_t>("size");
  if (size < 1 || size > INT32_MAX) Fail("attribute 'size' is out of range: ", size);
  const Value sums =
      b.Reduce(x.shape(), {size}, ExprKind::kAdd, [&](const Indices& i, const Indices& r) {
        const Expr channel = i[1] + r[0] - (size - 1) / 2;
        const Expr neighbour = Widen(x(Replace(i, 1, channel), InRange(channel, x.dim(1))));
        return neighbour * neighbour;
      });
  const double scale = call.Get<double>("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = call.Get<double>("beta", 0.75);
  return b.Map(x.shape(), [&](const Indices& i) {
    const Expr base = call.Get<double>("bias", 1) + scale * sums(i);
    const Expr divisor = beta == 0.75 ? Sqrt(base) * Sqrt(Sqrt(base)) : FloatPower(base, beta);
    return Cast(x.dtype(), Widen(x(i)) / divisor);
  });
}

}  // namespace

Registry NormalizationOperators() {
  return {
      {"BatchNormalization", {{"epsilon", "momentum", "training_mode"}, BatchNormalization}},
      {"GroupNormalization", Define({"epsilon", "num_groups", "stash_type"}, GroupNormalization)},
      {"InstanceNormalization", Define({"epsilon"}, InstanceNormalization)},
      {"LRN", Define({"alpha", "beta", "bias", "size"}, LocalResponseNormalization)},
      {"LayerNormalization", {{"axis", "epsilon", "stash_type"}, LayerNormalization}},
      {"LpNormalization", Define({"axis", "p"}, LpNormalization)},
      {"MeanVarianceNormalization", Define({"axes"}, MeanVarianceNormalization)},
      {"RMSNormalization", Define({"axis", "epsilon", "stash_type"}, RmsNormalization)},
  };
}

}  // namespace weft::ops
