#include "ops/microsoft_attention.h"

#include <string>
#include <vector>

#include "ops/attention.h"
#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/optional_input.h"

namespace weft::ops {
namespace {

void RefuseInputsFrom(const OperatorCall& call, int first) {
  for (int i = first; i < std::ssize(call.inputs); ++i) {
    if (call.has_input(i)) Unsupported("input ", i, " is not supported");
  }
}

// For attributes that exporters write with their default value.
void RefuseFlags(const OperatorCall& call, const std::vector<std::string_view>& names) {
  for (const std::string_view name : names) {
    if (Flag(call, name)) Unsupported("attribute '", name, "' must be 0");
  }
}

// The consecutive parts of the last axis of `x` that have these sizes.
Values SplitFeatures(Builder& b, const Value& x, const Shape& sizes) {
  return b.CallAll("Split",
                   {{x, IndexLiteral(sizes)}, {{"axis", -1}}, static_cast<int>(sizes.size())});
}

// Whether a mask lets the query at [batch, head, query, key] see the key. A vector holds where each
// row's keys end, and then perhaps where they start.
Expr IsUnmasked(Builder& b, const Value& mask, const Shape& shape, const Indices& i) {
  if (mask.rank() == 1) {
    const Expr has_starts = Ne(mask.dim(0), shape[0]);
    b.Require(!has_starts | Eq(mask.dim(0), 2 * shape[0]),
              "a mask of {} elements does not fit a batch of {}", {mask.dim(0), shape[0]});
    return (i[3] < DataIndex(mask({i[0]}))) &
           (i[3] >= DataIndex(mask({shape[0] + i[0]}, has_starts)));
  }
  const auto pick = [&](const std::vector<Expr>& all) {
    return mask.rank() == 2 ? Indices{all[0], all[3]} : Remove(all, 1);
  };
  RequireBroadcastsTo(b, mask.shape(), pick(shape), "the mask");
  return BroadcastLoad(b, mask, pick(shape), pick(i)) > 0;
}

Expr AddBias(Builder& b, const Value& bias, const Shape& shape, const Expr& score,
             const Indices& i) {
  if (!bias.defined()) return score;
  RequireBroadcastsTo(b, bias.shape(), shape, "the attention bias");
  return score + Cast(score.type(), BroadcastLoad(b, bias, shape, i));
}

// What Attention and MultiHeadAttention share. `heads` holds the queries, keys and values, the
// first `cached` of the last two being from earlier calls.
Value AttendWithMask(Builder& b, const OperatorCall& call, const Values& heads, const Expr& cached,
                     const Value& mask, const Value& bias) {
  RequireRank(heads[1], 4, "the keys");
  const Shape shape = Replace(heads[0].shape(), 3, heads[1].dim(2));
  const auto adjust = [&](Expr score, const Indices& i) {
    score = AddBias(b, bias, shape, score, i);
    if (mask.defined()) {
      score =
          Select(IsUnmasked(b, mask, shape, i), score, score + call.Get("mask_filter_value", -1e4));
    }
    if (!Flag(call, "unidirectional")) return score;
    return Select((i[3] <= i[2] + cached) | Eq(shape[2], 1), score, -kInfinity);
  };
  const Attended attended =
      Attend(b, heads[0], heads[1], heads[2], {.scale = call.Get("scale", 0.0), .adjust = adjust});
  return MergeHeads(b, attended.output);
}

// Self-attention over queries, keys and values that lie side by side in `projected`.
Values SelfAttention(Builder& b, const OperatorCall& call, const Value& projected,
                     const Value& mask, const Value& cache, const Value& bias) {
  RefuseFlags(call, {"do_rotary", "past_present_share_buffer"});
  RequireRank(projected, 3, "the input");
  const Shape sizes = call.has("qkv_hidden_sizes")
                          ? ToShape(call.Get<Ints>("qkv_hidden_sizes"))
                          : Shape(3, Divided(b, projected.dim(2), 3, "the projection"));
  if (sizes.size() != 3) Fail("qkv_hidden_sizes must have 3 elements");
  Values heads = SplitFeatures(b, projected, sizes);
  for (Value& part : heads) part = SplitHeads(b, part, CountAttribute(call, "num_heads"));
  const auto stacked = [&](const Value& x) { return Reshaped(b, x, Insert(x.shape(), 0, 1)); };
  Value present;
  if (cache.defined() || call.output_count > 1) {
    present = b.Call("Concat", {stacked(heads[1]), stacked(heads[2])}, {{"axis", 0}});
  }
  if (!cache.defined()) return {AttendWithMask(b, call, heads, 0, mask, bias), present};
  present = b.Call("Concat", {cache, present}, {{"axis", 3}});
  for (int k = 0; k < 2; ++k) {
    heads[k + 1] = b.Map(Remove(present.shape(), 0),
                         [&](const Indices& i) { return present(Insert(i, 0, k)); });
  }
  return {AttendWithMask(b, call, heads, cache.dim(3), mask, bias), present};
}

Values Attention(Builder& b, const OperatorCall& call) {
  RefuseInputsFrom(call, 6);
  const Value projected = PlusInput(b, b.Call("MatMul", {call.input(0), call.input(1)}), call, 2);
  return SelfAttention(b, call, projected, OptionalInput(call, 3), OptionalInput(call, 4),
                       OptionalInput(call, 5));
}

Values QAttention(Builder& b, const OperatorCall& call) {
  const Value projected = b.Call("com.microsoft.MatMulIntegerToFloat",
                                 {call.input(0), call.input(1), call.input(3), call.input(4),
                                  OptionalInput(call, 6), OptionalInput(call, 7), call.input(2)});
  return SelfAttention(b, call, projected, OptionalInput(call, 5), OptionalInput(call, 8), Value());
}

Values MultiHeadAttention(Builder& b, const OperatorCall& call) {
  RefuseInputsFrom(call, 8);
  Values heads = {call.input(0), call.input(1), call.input(2)};
  RequireRank(heads[0], 3, "the queries");
  if (call.has_input(3)) {
    const Expr width = heads[0].dim(2);
    const Values biases =
        SplitFeatures(b, call.input(3), {width, width, call.input(3).size() - 2 * width});
    // Keys and values whose heads are already split have their bias too.
    for (int k = 0; k < 3; ++k) {
      if (heads[k].rank() == 3) heads[k] = b.Call("Add", {heads[k], biases[k]});
    }
  }
  for (Value& part : heads) {
    if (part.rank() != 4) part = SplitHeads(b, part, CountAttribute(call, "num_heads"));
  }
  const bool has_past = call.has_input(6) || call.has_input(7);
  for (int k = 1; k < 3 && has_past; ++k) {
    heads[k] = b.Call("Concat", {call.input(5 + k), heads[k]}, {{"axis", 2}});
  }
  const Value output = AttendWithMask(b, call, heads, has_past ? call.input(6).dim(2) : 0,
                                      OptionalInput(call, 4), OptionalInput(call, 5));
  return {output, heads[1], heads[2]};
}

// Rotates as many features of split heads as the tables cover. A lone position is the first of a
// run.
Value Rotate(Builder& b, const Value& x, const Value& cosines, const Value& sines, Value positions,
             bool interleaves) {
  RequireRank(cosines, 2, "the cosines");
  if (positions.rank() < 2) {
    const Expr first = DataIndex(OnlyElement(b, positions, "the position"));
    positions =
        b.Map({1, x.dim(2)}, [&](const Indices& i) { return Cast(DType::kI64, first + i[1]); });
  }
  return RotatePairs(b, x, b.Call("Gather", {cosines, positions}),
                     b.Call("Gather", {sines, positions}), interleaves);
}

Value RotaryEmbedding(Builder& b, const OperatorCall& call) {
  RefuseFlags(call, {"is_packed_batching"});
  if (call.Get("scale", 1.0) != 1) Unsupported("attribute 'scale' must be 1");
  const Value& x = call.input(0);
  const Expr width = 2 * call.input(2).dim(-1);
  if (Flag(call, "rotary_embedding_dim")) {
    b.RequireEqual(width, CountAttribute(call, "rotary_embedding_dim"),
                   "the rotated features and the tables");
  }
  const auto rotate = [&](const Value& heads) {
    return Rotate(b, heads, call.input(2), call.input(3), call.input(1), Flag(call, "interleaved"));
  };
  if (x.rank() == 4) return rotate(x);
  const Expr heads = Flag(call, "num_heads") ? CountAttribute(call, "num_heads")
                                             : Divided(b, x.dim(-1), width, "the features");
  return MergeHeads(b, rotate(SplitHeads(b, x, heads)));
}

// GroupQueryAttention's queries, keys and values, which may arrive side by side.
Values GroupedHeads(Builder& b, const OperatorCall& call) {
  const Shape counts = {CountAttribute(call, "num_heads"), CountAttribute(call, "kv_num_heads"),
                        CountAttribute(call, "kv_num_heads")};
  Values heads;
  if (call.has_input(1)) {
    heads = {call.input(0), call.input(1), call.input(2)};
  } else {
    const Expr size = Divided(b, call.input(0).dim(-1), counts[0] + 2 * counts[1], "the features");
    heads = SplitFeatures(b, call.input(0), {counts[0] * size, counts[1] * size, counts[2] * size});
  }
  for (int k = 0; k < 3; ++k) heads[k] = SplitHeads(b, heads[k], counts[k]);
  return heads;
}

// How many entries every row keeps of the `cached` ones.
Expr CommonStart(Builder& b, const Value& starts, const Expr& cached) {
  if (cached.AsInt() == 0) return 0;
  const Value least = b.Reduce({}, starts.shape(), ExprKind::kMin,
                               [&](const Indices&, const Indices& row) { return starts(row); });
  return b.AsDimension(Clamp(ReadIndex(b, least, "the lengths"), 0, cached));
}

// A cache of `capacity` entries: the first starts[batch] of `past`, then `fresh`, then zeros. The
// first `kept` are a plain copy, which a call that appends in place can skip.
Value ExtendCache(Builder& b, const Value& past, const Value& fresh, const Value& starts,
                  const Expr& kept, const Expr& capacity) {
  if (past.defined()) {
    CommonType({past, fresh});
    RequireShape(b, past, Replace(fresh.shape(), 2, past.dim(2)), "the cache");
  }
  return b.Map(Replace(fresh.shape(), 2, capacity), [&](const Indices& i) {
    const Expr step = i[2] - Cast(DType::kIndex, starts({i[0]}));
    const Expr added = fresh(Replace(i, 2, step), InRange(step, fresh.dim(2)));
    if (!past.defined()) return added;
    return When(i[2] < kept, past(i), When(step < 0, past(i), added));
  });
}

Values GroupQueryAttention(Builder& b, const OperatorCall& call) {
  RefuseInputsFrom(call, 11);
  RefuseFlags(call, {"qk_output"});
  if (call.Get<int64_t>("smooth_softmax", 0) > 0) Unsupported("a smooth softmax is not supported");
  Values heads = GroupedHeads(b, call);
  const Expr batch = heads[0].dim(0);
  const Expr length = heads[0].dim(2);
  const Expr cached = call.has_input(3) ? call.input(3).dim(2) : 0;
  if (call.has_input(4)) b.RequireEqual(call.input(4).dim(2), cached, "the lengths of the caches");
  const Expr total = ReadSize(b, call.input(6), "the total length");
  const Expr capacity = b.AsDimension(Max(total, cached));
  b.RequireEqual(call.input(5).size(), batch, "the number of lengths and the batch size");
  const Value lasts = Reshaped(b, call.input(5), {batch});
  // A first prompt may be padded at its end. Later tokens follow those of their own row.
  const Value starts = b.Map({batch}, [&](const Indices& i) {
    const Expr last = DataIndex(lasts(i));
    const Expr start = Select(Eq(total, length), 0, last + 1 - length);
    const Expr fits = Check(InRange(start, cached + 1) & InRange(last, capacity), last + 1,
                            "a sequence of {} tokens does not fit the cache");
    return Cast(DType::kI64, Select(fits, start, 0));
  });
  const auto position = [&](const Expr& row, const Expr& step) {
    return Cast(DType::kIndex, starts({row})) + step;
  };
  if (Flag(call, "do_rotary")) {
    const Value positions =
        call.has_input(9) ? call.input(9) : b.Map({batch, length}, [&](const Indices& i) {
          return Cast(DType::kI64, position(i[0], i[1]));
        });
    for (int k = 0; k < 2; ++k) {
      heads[k] = Rotate(b, heads[k], call.input(7), call.input(8), positions,
                        Flag(call, "rotary_interleaved"));
    }
  }
  const Expr kept = CommonStart(b, starts, cached);
  const Value keys = ExtendCache(b, OptionalInput(call, 3), heads[1], starts, kept, capacity);
  const Value values = ExtendCache(b, OptionalInput(call, 4), heads[2], starts, kept, capacity);
  const auto filled = [&](const Value& cache) {
    return b.Map(Replace(cache.shape(), 2, total), [&](const Indices& i) { return cache(i); });
  };
  const Expr window = Min(call.Get<int64_t>("local_window_size", -1), kMaxSymbolMagnitude);
  const auto adjust = [&](const Expr& score, const Indices& i) {
    const Expr newest = Min(position(i[0], i[2]), DataIndex(lasts({i[0]})));
    const Expr is_visible = (i[3] <= newest) & ((window < 0) | (i[3] > newest - window));
    return Select(
        is_visible,
        AddBias(b, OptionalInput(call, 10), Replace(heads[0].shape(), 3, total), score, i),
        -kInfinity);
  };
  const Attended attended = Attend(
      b, heads[0], filled(keys), filled(values),
      {.scale = call.Get("scale", 0.0), .softcap = call.Get("softcap", 0.0), .adjust = adjust});
  return {MergeHeads(b, attended.output), keys, values};
}

}  // namespace

Registry MicrosoftAttentionOperators() {
  return {
      {"com.microsoft.Attention",
       {{"do_rotary", "mask_filter_value", "num_heads", "past_present_share_buffer",
         "qkv_hidden_sizes", "scale", "unidirectional"},
        Attention}},
      {"com.microsoft.GroupQueryAttention",
       {{"do_rotary", "kv_num_heads", "local_window_size", "num_heads", "qk_output",
         "rotary_interleaved", "scale", "smooth_softmax", "softcap"},
        GroupQueryAttention}},
      {"com.microsoft.MultiHeadAttention",
       {{"mask_filter_value", "num_heads", "scale", "unidirectional"}, MultiHeadAttention}},
      {"com.microsoft.QAttention",
       {{"do_rotary", "mask_filter_value", "num_heads", "past_present_share_buffer", "scale",
         "unidirectional"},
        QAttention}},
      {"com.microsoft.RotaryEmbedding",
       Define({"interleaved", "is_packed_batching", "num_heads", "rotary_embedding_dim", "scale"},
              RotaryEmbedding)},
  };
}

}  // namespace weft::ops
