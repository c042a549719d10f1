#include "ops/random.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <variant>

#include "ir/stmt.h"
#include "ops/definition.h"
#include "ops/host_values.h"

namespace weft::ops {
namespace {

Expr Word(uint64_t bits) { return Expr(Scalar::FromBits(DType::kU64, bits)); }

// The finalizer of SplitMix64: a bijection in which each bit affects all the others.
Expr Mix(Expr x) {
  x = (x ^ (x >> 30)) * Word(0xbf58476d1ce4e5b9);
  x = (x ^ (x >> 27)) * Word(0x94d049bb133111eb);
  return x ^ (x >> 31);
}

// The random numbers of one run of one node. Each is a hash of its position, the seed and the
// model's count of draws, so it does not matter which thread computes it, or how often.
class Generator {
 public:
  Generator(Builder& b, const OperatorCall& call) {
    Values seed;
    if (call.has("seed")) {
      const bool is_whole = std::holds_alternative<int64_t>(call.attributes.at("seed"));
      seed = {IntLiteral(is_whole ? call.Get<int64_t>("seed")
                                  : std::bit_cast<int64_t>(call.Get<double>("seed")))};
    }
    key_ = CallBuiltin(b, "next_random_key", seed, Type{DType::kU64, {2}});
  }

  // One of the multiples of epsilon / 2 in [0, 1), all of which `type` can represent. The result
  // is in the type of its arithmetic.
  Expr Uniform(DType type, const Expr& position) const {
    const int digits = type == DType::kF64   ? 53
                       : type == DType::kF32 ? 24
                                             : FormatOf(type).mantissa_bits + 1;
    const Expr golden = Word(0x9e3779b97f4a7c15);
    const Expr seed = Mix(key_({0}) + golden);
    const Expr stream = Mix(seed + key_({1}) * golden);
    const Expr bits = Mix(Mix(stream + Cast(DType::kU64, position) * golden) ^ Mix(stream ^ seed));
    const Expr whole = Cast(digits > 31 ? DType::kI64 : DType::kI32, bits >> (64 - digits));
    return Cast(ComputeType(type), whole) * std::ldexp(1.0, -digits);
  }

 private:
  Value key_;
};

using Distribution = Expr (*)(const OperatorCall&, const Generator&, DType, const Expr& position);

Expr Uniform(const OperatorCall& call, const Generator& generator, DType type,
             const Expr& position) {
  const Expr low = Constant(type, call.Get("low", 0.0));
  const Expr high = Constant(type, call.Get("high", 1.0));
  const Expr u = generator.Uniform(type, position);
  const Expr x = Cast(type, Widen(low) * (1 - u) + Widen(high) * u);
  return Select(Eq(x, high), low, x);  // Rounding must not close the interval.
}

// The Box-Muller transform.
Expr Normal(const OperatorCall& call, const Generator& generator, DType type,
            const Expr& position) {
  const DType wide = ComputeType(type);
  const Expr radius = Sqrt(-2 * Log(1 - generator.Uniform(wide, 2 * position)));
  const Expr angle = 2 * std::numbers::pi * generator.Uniform(wide, 2 * position + 1);
  return Cast(type, call.Get("mean", 0.0) +
                        call.Get("scale", 1.0) * radius * Apply(ExprKind::kCos, {angle}));
}

Value Draw(Builder& b, const OperatorCall& call, const Type& like, Distribution distribution) {
  const DType type = TypeAttribute(call, "dtype", like.dtype);
  if (!IsFloat(type)) Fail("random numbers cannot be of type ", type);
  const Generator generator(b, call);
  return b.Map(like.shape, [&](const Indices& i) {
    return distribution(call, generator, type, FlatOffset(like.shape, i));
  });
}

Operator OfShape(const std::string& first, const std::string& second, Distribution distribution) {
  return Define(
      {first, second, "dtype", "seed", "shape"}, [=](Builder& b, const OperatorCall& call) {
        return Draw(b, call, {DType::kF32, ToShape(call.Get<Ints>("shape"))}, distribution);
      });
}

Operator LikeInput(const std::string& first, const std::string& second, Distribution distribution) {
  return Define({first, second, "dtype", "seed"}, [=](Builder& b, const OperatorCall& call) {
    return Draw(b, call, call.input(0).type(), distribution);
  });
}

Value Bernoulli(Builder& b, const OperatorCall& call) {
  const Value& p = call.input(0);
  RequireFloat(p, "the probabilities");
  const Generator generator(b, call);
  return b.Map(p.shape(), [&](const Indices& i) {
    const Expr u = generator.Uniform(DType::kF64, FlatOffset(p.shape(), i));
    return Cast(TypeAttribute(call, "dtype", p.dtype()), u < Cast(DType::kF64, p(i)));
  });
}

// Running totals of the classes' weights. They are integers, so that however the scan is split, a
// class of no weight adds exactly nothing.
Value CumulativeWeights(Builder& b, const Value& logits) {
  const Value peaks =
      b.Reduce({logits.dim(0)}, {logits.dim(1)}, ExprKind::kMax,
               [&](const Indices& i, const Indices& r) { return Widen(logits({i[0], r[0]})); });
  const Value weights = b.Map(logits.shape(), [&](const Indices& i) {
    const Expr logit = Widen(logits(i));
    const Expr weight = Select(Eq(logit, kInfinity), 1, Exp(logit - peaks({i[0]})));
    return Cast(DType::kI64, weight * (0x1p62 / Cast(weight.type(), logits.dim(1))));
  });
  return b.Scan(logits.shape(), 1, ExprKind::kAdd, [&](const Indices& i) { return weights(i); });
}

Value Multinomial(Builder& b, const OperatorCall& call) {
  const Value& logits = call.input(0);
  RequireRank(logits, 2, "the logits");
  RequireFloat(logits, "the logits");
  const Expr& classes = logits.dim(1);
  b.Require(classes > 0, "there are no classes to draw from");
  const DType type = TypeAttribute(call, "dtype", DType::kI32);
  if (type != DType::kI32 && type != DType::kI64) Fail("samples cannot be of type ", type);
  const Shape shape = {logits.dim(0), call.Get<int64_t>("sample_size", 1)};
  const Value totals = CumulativeWeights(b, logits);
  const Generator generator(b, call);
  return b.Serial(
      shape, {{type, shape}}, {}, [&](const Indices& i, const Values& outputs, const Values&) {
        const Expr total = totals({i[0], classes - 1});
        const Expr u = generator.Uniform(DType::kF64, FlatOffset(shape, i));
        const Expr target = Local("target", DType::kI64);
        // The first class whose total passes the target is among `count` from `first` on.
        const Expr first = Local("first", DType::kIndex);
        const Expr count = Local("count", DType::kIndex);
        const Expr is_later = totals({i[0], first + count / 2 - 1}) <= target;
        return Block{
            AssignAll(
                {target, first, count},
                {Min(Cast(DType::kI64, u * Cast(DType::kF64, total)), total - 1), 0, classes}),
            While(count > 1,
                  {AssignAll({first, count}, {first + Cast(DType::kIndex, is_later) * (count / 2),
                                              count - count / 2})}),
            Write(outputs[0], i, Cast(type, first),
                  Check(total > 0, i[0], "row {} of the logits has NaN, or nothing but -inf"))};
      })[0];
}

Values Dropout(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Expr trains = call.has_input(2)
                          ? Cast(DType::kBool, OnlyElement(b, call.input(2), "the training mode"))
                          : false;
  if (Proves(!trains)) return {x, b.Map(x.shape(), [](const Indices&) { return true; })};
  RequireFloat(x, "the input");
  const DType type = ComputeType(x.dtype());
  const Expr ratio = Select(
      trains, Cast(type, call.has_input(1) ? OnlyElement(b, call.input(1), "the ratio") : 0.5), 0);
  const Generator generator(b, call);
  const Value mask = b.Map(x.shape(), [&](const Indices& i) {
    return Check((ratio >= 0) & (ratio < 1), Cast(DType::kIndex, ratio * 100),
                 "a ratio of {}% cannot be dropped") &
           (generator.Uniform(type, FlatOffset(x.shape(), i)) >= ratio);
  });
  return {b.Map(x.shape(),
                [&](const Indices& i) {
                  return Cast(x.dtype(), Widen(x(i)) * Select(mask(i), 1 / (1 - ratio), 0));
                }),
          mask};
}

}  // namespace

Registry RandomOperators() {
  return {
      {"Bernoulli", Define({"dtype", "seed"}, Bernoulli)},
      {"Dropout", {{"seed"}, Dropout}},
      {"Multinomial", Define({"dtype", "sample_size", "seed"}, Multinomial)},
      {"RandomNormal", OfShape("mean", "scale", Normal)},
      {"RandomNormalLike", LikeInput("mean", "scale", Normal)},
      {"RandomUniform", OfShape("low", "high", Uniform)},
      {"RandomUniformLike", LikeInput("low", "high", Uniform)},
  };
}

}  // namespace weft::ops
