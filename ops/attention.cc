#include "ops/attention.h"

#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

// Applies Attention's mask, whose last axis may stop short of the keys.
Expr ApplyMask(Builder& b, const Value& mask, const Shape& shape, const Expr& score,
               const Indices& i) {
  RequireRankAtLeast(mask, 1, "the mask");
  const Shape rows = Before(mask.shape(), -1);
  RequireBroadcastsTo(b, rows, Before(shape, -1), "the mask");
  b.Require(mask.dim(-1) <= Max(shape[3], 1), "the mask covers {} keys, but there are {}",
            {mask.dim(-1), shape[3]});
  const Expr is_covered =
      Proves(b.Simplify(Eq(mask.dim(-1), shape[3]))) ? true : i[3] < mask.dim(-1);
  const Expr element =
      mask(Join({BroadcastIndices(b, rows, Before(shape, -1), Before(i, -1)), {i[3]}}), is_covered);
  if (mask.dtype() == DType::kBool) return Select(element, score, -kInfinity);
  return Select(is_covered, score + Cast(score.type(), element), -kInfinity);
}

Values Attention(Builder& b, const OperatorCall& call) {
  const bool is_merged = call.input(0).rank() == 3;
  const auto heads_of = [&](int input, std::string_view count) {
    RequireRank(call.input(input), is_merged ? 3 : 4, "each of Q, K and V");
    return is_merged ? SplitHeads(b, call.input(input), CountAttribute(call, count))
                     : call.input(input);
  };
  const Value queries = heads_of(0, "q_num_heads");
  Value keys = heads_of(1, "kv_num_heads");
  Value values = heads_of(2, "kv_num_heads");
  Expr past = 0;
  if (call.has_input(4) || call.has_input(5)) {
    keys = b.Call("Concat", {call.input(4), keys}, {{"axis", int64_t{2}}});
    values = b.Call("Concat", {call.input(5), values}, {{"axis", int64_t{2}}});
    past = call.input(4).dim(2);
  }
  if (call.has_input(6)) RequireShape(b, call.input(6), {queries.dim(0)}, "the key lengths");
  const Shape shape = Replace(queries.shape(), 3, keys.dim(2));
  const auto adjust = [&](Expr score, const Indices& i) {
    if (call.has_input(3)) score = ApplyMask(b, call.input(3), shape, score, i);
    if (Flag(call, "is_causal")) score = Select(i[3] <= i[2] + past, score, -kInfinity);
    if (!call.has_input(6)) return score;
    return Select(i[3] < DataIndex(call.input(6)({i[0]})), score, -kInfinity);
  };
  const Attended attended =
      Attend(b, queries, keys, values,
             {.scale = call.Get("scale", 0.0),
              .softcap = call.Get("softcap", 0.0),
              .softmax_type = TypeAttribute(call, "softmax_precision", DType::kF32),
              .adjust = adjust});
  Value output = attended.output;
  if (call.has_input(3) || call.has_input(6)) {
    // A query that sees no key gives zeros, as in ONNX Runtime. Other NaNs stay.
    const Value sees = b.Reduce(
        Before(shape, -1), {shape[3]}, ExprKind::kOr, [&](const Indices& i, const Indices& key) {
          return Ne(adjust(Constant(attended.scores.dtype(), 0), Join({i, key})), -kInfinity);
        });
    output = b.Map(output.shape(), [&](const Indices& i) {
      return Select(sees(Before(i, -1)), attended.output(i), 0);
    });
  }
  const Values steps = {attended.scores, attended.capped, attended.adjusted,
                        attended.probabilities};
  const int64_t shown = call.Get<int64_t>("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(steps)) Fail("qk_matmul_output_mode cannot be ", shown);
  return {is_merged ? MergeHeads(b, output) : output, keys, values,
          call.output_count > 3 ? Converted(b, steps[shown], queries.dtype()) : Value()};
}

Value RotaryEmbedding(Builder& b, const OperatorCall& call) {
  const bool is_merged = call.input(0).rank() == 3;
  const Value x =
      is_merged ? SplitHeads(b, call.input(0), CountAttribute(call, "num_heads")) : call.input(0);
  const Expr width =
      Flag(call, "rotary_embedding_dim") ? CountAttribute(call, "rotary_embedding_dim") : x.dim(-1);
  b.RequireEqual(2 * call.input(1).dim(-1), width, "the tables and the rotated features");
  const auto table = [&](int input) {
    return call.has_input(3) ? b.Call("Gather", {call.input(input), call.input(3)})
                             : call.input(input);
  };
  const Value rotated = RotatePairs(b, x, table(1), table(2), Flag(call, "interleaved"));
  return is_merged ? MergeHeads(b, rotated) : rotated;
}

}  // namespace

Value SplitHeads(Builder& b, const Value& x, const Expr& heads) {
  RequireRank(x, 3, "a tensor of merged heads");
  const Expr size = Divided(b, x.dim(2), heads, "the features");
  return b.Map({x.dim(0), heads, x.dim(1), size},
               [&](const Indices& i) { return x({i[0], i[2], i[1] * size + i[3]}); });
}

Value MergeHeads(Builder& b, const Value& x) {
  return b.Map({x.dim(0), x.dim(2), x.dim(1) * x.dim(3)},
               [&](const Indices& i) { return x({i[0], i[2] / x.dim(3), i[1], i[2] % x.dim(3)}); });
}

Value RotatePairs(Builder& b, const Value& x, const Value& cosines, const Value& sines,
                  bool interleaves) {
  RequireRank(x, 4, "the input");
  RequireFloat(x, "the input");
  RequireShape(b, sines, cosines.shape(), "the sines");
  const Expr pairs = b.Simplify(cosines.dim(-1));
  b.Require(2 * pairs <= x.dim(3), "cannot rotate {} of {} features", {2 * pairs, x.dim(3)});
  const Shape angles = {x.dim(0), x.dim(2), pairs};
  RequireBroadcastsTo(b, cosines.shape(), angles, "the table of angles");
  return b.Map(x.shape(), [&](const Indices& i) {
    const Expr pair = interleaves ? i[3] / 2 : i[3] % pairs;
    const Expr side = interleaves ? i[3] % 2 : i[3] / pairs;
    const Expr partner = interleaves ? 2 * pair + 1 - side : (1 - side) * pairs + pair;
    const auto times = [&](const Expr& feature, const Value& table) {
      return Widen(x(Replace(i, 3, feature))) *
             Cast(ComputeType(x.dtype()), BroadcastLoad(b, table, angles, {i[0], i[2], pair}));
    };
    const Expr turned = times(partner, sines);
    const Expr rotated = times(i[3], cosines) + Select(Eq(side, 0), -turned, turned);
    return When(i[3] < 2 * pairs, Cast(x.dtype(), rotated), x(i));
  });
}

Attended Attend(Builder& b, const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options) {
  RequireFloat(queries, "the queries");
  RequireRank(keys, 4, "the keys");
  RequireRank(values, 4, "the values");
  RequireShape(b, keys, {queries.dim(0), keys.dim(1), keys.dim(2), queries.dim(3)}, "the keys");
  RequireShape(b, values, Replace(keys.shape(), 3, values.dim(3)), "the values");
  const Expr sharing = Divided(b, queries.dim(1), keys.dim(1), "the query heads");
  const DType type = ComputeType(queries.dtype());
  const Shape shape = Replace(queries.shape(), 3, keys.dim(2));
  const Value products = b.Contract(
      shape, {queries.dim(3)},
      [&](const Indices& i, const Indices& r) { return Widen(queries(Replace(i, 3, r[0]))); },
      [&](const Indices& i, const Indices& r) {
        return Cast(type, keys({i[0], i[1] / sharing, i[3], r[0]}));
      });
  const Expr scale = options.scale == 0 ? 1 / Sqrt(Cast(type, queries.dim(3))) : options.scale;
  Attended result;
  result.scores = b.Map(shape, [&](const Indices& i) { return products(i) * scale; });
  result.capped = options.softcap <= 0 ? result.scores : b.Map(shape, [&](const Indices& i) {
    return Apply(ExprKind::kTanh, {result.scores(i) / options.softcap}) * options.softcap;
  });
  result.adjusted =
      b.Map(shape, [&](const Indices& i) { return options.adjust(result.capped(i), i); });
  const DType softmax_type = options.softmax_type == DType::kF64 ? DType::kF64 : type;
  result.probabilities =
      Converted(b, b.Call("Softmax", {Converted(b, result.adjusted, softmax_type)}), type);
  const Value sums = b.Contract(
      Replace(shape, 3, values.dim(3)), {keys.dim(2)},
      [&](const Indices& i, const Indices& r) { return result.probabilities(Replace(i, 3, r[0])); },
      [&](const Indices& i, const Indices& r) {
        return Cast(type, values({i[0], i[1] / sharing, r[0], i[3]}));
      });
  result.output = Converted(b, sums, queries.dtype());
  return result;
}

Registry AttentionOperators() {
  return {
      {"Attention",
       {{"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap",
         "softmax_precision"},
        Attention}},
      {"RotaryEmbedding",
       Define({"interleaved", "num_heads", "rotary_embedding_dim"}, RotaryEmbedding)},
  };
}

}  // namespace weft::ops
