#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tools/fuzz/recipe.h"

namespace weft::fuzz {
namespace {

using absl::StrCat;
using absl::Substitute;
using enum Types;

void Normalize(Grower& g) {
  const Operand x = g.Pick(kFloat, 2);
  const DType type = x.dtype();
  const Ints channels = {x.dim(1)};
  const int64_t axis = g.Chance(0.6) ? x.rank() - 1 : g.Between(0, x.rank() - 1);
  const Ints trailing(x.shape().begin() + axis, x.shape().end());
  const std::string along = StrCat("axis = ", axis);
  switch (g.Between(0, 7)) {
    case 0:
      g.Emit("RMSNormalization", {x, g.Weight(type, trailing)}, along);
      return;
    case 1:
      g.Emit("InstanceNormalization", {x, g.Weight(type, channels), g.Weight(type, channels)});
      return;
    case 2: {
      const std::string groups = StrCat("num_groups = ", Divisor(g, x.dim(1)));
      g.Emit("GroupNormalization", {x, g.Weight(type, channels), g.Weight(type, channels)}, groups);
      return;
    }
    case 3:
      g.Emit("MeanVarianceNormalization", {x}, "axes = " + List(g.SomeAxes(x.rank())));
      return;
    case 4:
    case 5:
      g.Emit("BatchNormalization",
             {x, g.Weight(type, channels), g.Weight(type, channels), g.Weight(type, channels),
              g.Emit("Exp", {g.Weight(type, channels)})});
      return;
    default:
      g.Emit("LayerNormalization",
             {x, g.Weight(type, trailing), Maybe(g, g.Weight(type, trailing))}, along);
  }
}

void FusedNormalize(Grower& g) {
  const Operand x = g.Pick(kFloat, 3, 3);
  const DType type = x.dtype();
  const auto row = [&] { return g.Weight(type, {x.dim(2)}); };
  const std::string epsilon = "epsilon = 0.001";
  switch (g.Between(0, 4)) {
    case 0:
      g.Emit(
          g.OneOf({"SimplifiedLayerNormalization", "com.microsoft.SimplifiedLayerNormalization"}),
          {x, row()}, epsilon);
      return;
    case 1:
      g.Emit("com.microsoft.SkipLayerNormalization",
             {x, g.Shaped(type, x.shape()), row(), Maybe(g, row()), Maybe(g, row())}, epsilon);
      return;
    case 2:
      g.Emit("com.microsoft.SkipSimplifiedLayerNormalization",
             {x, g.Shaped(type, x.shape()), row(), Maybe(g, row())}, epsilon);
      return;
    case 3:
      g.Emit(g.OneOf({"com.microsoft.BiasGelu", "com.microsoft.FastGelu"}), {x, row()});
      return;
    default: {
      const Ints tokens = {x.dim(0), x.dim(1)};
      const auto table = [&](int64_t rows) { return g.Weight(type, {rows, x.dim(2)}); };
      g.Emit("com.microsoft.EmbedLayerNormalization",
             {g.Indices(tokens, 0, 6, DType::kI32), g.Indices(tokens, 0, 1, DType::kI32), table(7),
              table(x.dim(1) + 2), table(2), row(), row()},
             epsilon, 2);
    }
  }
}

void MatMul(Grower& g) {
  const Operand a = g.Pick(g.OneOf({kFloat, kFloat, kNumber}), 1, 4);
  Ints shape = {a.dim(-1), g.Extent()};
  if (g.Chance(0.1)) {
    shape.pop_back();
  } else if (a.rank() > 2 && g.Chance(0.4)) {
    for (int axis = a.rank() - 3; axis >= 0; --axis)
      shape.insert(shape.begin(), g.Chance(0.8) ? a.dim(axis) : 1);
  }
  const Operand b = g.Weight(a.dtype(), shape);
  const Operand product = g.Emit(ByteWidth(a.dtype()) == 1 ? "MatMulInteger" : "MatMul", {a, b});
  if (product.rank() > 0 && g.Chance(0.5))
    g.Emit("Add", {product, g.Weight(product.dtype(), {product.dim(-1)})});
}

void OnMatrices(Grower& g) {
  const Operand a = g.Pick(kFloat, 2, 2);
  const DType type = a.dtype();
  const int64_t n = g.Extent();
  switch (g.Between(0, 5)) {
    case 0: {
      const int64_t order = g.Between(1, 4);
      g.Emit("Det", {g.Shaped(type, Concatenated(Draw(g, g.Between(0, 2), 0, 3), {order, order}))});
      return;
    }
    case 1:
      g.Emit("MatMul", {g.Weight(type, {n, a.dim(0)}), a});
      return;
    case 2: {
      const Operand diagonal = g.Number(DType::kI64, static_cast<double>(g.Between(-2, 2)));
      g.Emit("Trilu", {a, diagonal}, Flag(g, "upper"));
      return;
    }
    default: {
      const int flip_a = g.Chance(0.3);
      const int flip_b = g.Chance(0.5);
      const int64_t k = a.dim(1 - flip_a);
      g.Emit("Gemm",
             {a, g.Weight(type, flip_b ? Ints{n, k} : Ints{k, n}),
              Maybe(g, g.Broadcasting(type, {a.dim(flip_a), n}, false))},
             Substitute("transA = $0, transB = $1, alpha = 0.5, beta = 2.0", flip_a, flip_b));
    }
  }
}

// A letter may repeat within a term, and any may be summed over.
void Einsum(Grower& g) {
  std::vector<Operand> operands = {g.Pick(kFloat, 1, 3)};
  Ints extents = operands[0].shape();
  std::string equation = std::string("abc").substr(0, extents.size());
  for (int64_t more = g.Between(0, 2); more > 0; --more) {
    Ints shape;
    equation += ',';
    for (int64_t rank = g.Between(1, 3); rank > 0; --rank) {
      const int64_t letter = g.Between(0, std::min<int64_t>(std::ssize(extents), 4));
      if (letter == std::ssize(extents)) extents.push_back(g.Between(1, 6));
      shape.push_back(extents[letter]);
      equation += static_cast<char>('a' + letter);
    }
    operands.push_back(g.Weight(operands[0].dtype(), shape));
  }
  equation += "->";
  for (const int64_t letter : g.Permutation(std::ssize(extents))) {
    if (g.Chance(0.6)) equation += static_cast<char>('a' + letter);
  }
  g.Emit("Einsum", operands, StrCat("equation = \"", equation, "\""));
}

void FusedProduct(Grower& g) {
  const Operand a = g.Pick(kFloat, 2, 3);
  const int64_t n = g.Extent();
  const int flip_a = g.Chance(0.3);
  const int flip_b = g.Chance(0.5);
  const int64_t k = a.dim(-1 - flip_a);
  const Operand b = g.Weight(a.dtype(), flip_b ? Ints{n, k} : Ints{k, n});
  const std::string attributes =
      Substitute("transA = $0, transB = $1, alpha = 0.25", flip_a, flip_b);
  if (a.rank() == 3) {
    g.Emit("com.microsoft.FusedMatMul", {a, b}, attributes);
    return;
  }
  g.Emit("com.microsoft.FusedGemm", {a, b, g.Weight(a.dtype(), {n})},
         Join({attributes, Choice(g, "activation", {"Relu", "Tanh", "Softsign"})}));
}

void Attention(Grower& g) {
  const Operand query = g.Pick(kFloat, 3, 4);
  const DType type = query.dtype();
  const Ints shape = With(query.shape(), -2, g.Chance(0.6) ? query.dim(-2) : g.Extent());
  const Operand key = g.Shaped(type, shape);
  const Operand value = g.Shaped(type, shape);
  const std::string swap = query.rank() == 3 ? "perm = [0,2,1]" : "perm = [0,1,3,2]";
  Operand scores = g.Emit("MatMul", {query, g.Emit("Transpose", {key}, swap)});
  scores = g.Emit("Mul", {scores, g.Number(type, 0.125)});
  if (g.Chance(0.5)) scores = g.Emit("Add", {scores, g.Broadcasting(type, scores.shape(), false)});
  g.Emit("MatMul", {g.Emit("Softmax", {scores}), value});
}

// Tokens whose features split into heads.
struct Heads {
  explicit Heads(Grower& g)
      : type(g.Type(kFloat)),
        batch(g.Between(1, 2)),
        length(g.OneOf({1, 1, 2, 5, 9, 17})),
        key_count(g.Between(1, 2)),
        query_count(key_count * g.Between(1, 2)),
        size(g.OneOf({2, 8, 16, 16, 32})) {}

  Ints Merged(int64_t count) const { return {batch, length, count * size}; }
  Ints Split(int64_t count, int64_t tokens) const { return {batch, count, tokens, size}; }

  DType type;
  int64_t batch, length, key_count, query_count, size;
};

void WholeAttention(Grower& g) {
  const Heads h(g);
  const bool merged = g.Chance(0.5);
  const auto part = [&](int64_t count) {
    return g.Shaped(h.type, merged ? h.Merged(count) : h.Split(count, h.length));
  };
  const int64_t past = g.OneOf({0, 0, 3, 16});
  const auto cache = [&] {
    return past > 0 ? g.Shaped(h.type, h.Split(h.key_count, past)) : kAbsent;
  };
  const DType mask_type = g.OneOf({DType::kBool, h.type});
  g.Emit(
      "Attention",
      {part(h.query_count), part(h.key_count), part(h.key_count),
       Maybe(g, g.Shaped(mask_type, {h.length, past + h.length})), cache(), cache()},
      Join({Flag(g, "is_causal"), g.OneOf({"", "", "softcap = 2.0", "scale = 0.1"}),
            merged ? Substitute("q_num_heads = $0, kv_num_heads = $1", h.query_count, h.key_count)
                   : ""}),
      past > 0 ? 3 : 1);
}

void ProjectedAttention(Grower& g) {
  const Heads h(g);
  const int64_t width = h.query_count * h.size;
  const auto tokens = [&] { return g.Shaped(h.type, h.Merged(h.query_count)); };
  const Operand bias = g.Weight(h.type, {3 * width});
  const Operand mask = Maybe(g, g.Indices({h.batch}, 1, h.length, DType::kI32));
  const std::string attributes =
      Join({StrCat("num_heads = ", h.query_count), Flag(g, "unidirectional"), "scale = 0.05"});
  if (g.Chance(0.5)) {
    g.Emit("com.microsoft.MultiHeadAttention", {tokens(), tokens(), tokens(), Maybe(g, bias), mask},
           attributes);
    return;
  }
  g.Emit("com.microsoft.Attention",
         {g.Shaped(h.type, {h.batch, h.length, 3}), g.Weight(h.type, {3, 3 * width}), bias, mask},
         attributes);
}

void GroupQueryAttention(Grower& g) {
  Heads h(g);
  h.size = g.OneOf({16, 32});
  const int64_t past = h.batch == 1 || h.length == 1 ? g.OneOf({0, 3, 16}) : 0;
  const int64_t total = past + h.length;
  const auto part = [&](int64_t count) { return g.Shaped(h.type, h.Merged(count)); };
  const auto cache = [&] { return g.Shaped(h.type, h.Split(h.key_count, past)); };
  const bool rotates = g.Chance(0.5);
  const auto table = [&] { return rotates ? g.Weight(h.type, {total, h.size / 2}) : kAbsent; };
  g.Emit("com.microsoft.GroupQueryAttention",
         {part(h.query_count), part(h.key_count), part(h.key_count), cache(), cache(),
          g.Indices({h.batch}, total - 1, total - 1, DType::kI32),
          g.Indices({}, total, total, DType::kI32), table(), table()},
         Join({Substitute("num_heads = $0, kv_num_heads = $1, do_rotary = $2, scale = 0.05",
                          h.query_count, h.key_count, int{rotates}),
               Flag(g, "rotary_interleaved"),
               g.OneOf({"", "", "local_window_size = 4", "softcap = 2.0"})}),
         3);
}

void Rotate(Grower& g) {
  const Heads h(g);
  const Operand x =
      g.Shaped(h.type, g.Chance(0.5) ? h.Merged(h.query_count) : h.Split(h.query_count, h.length));
  const Operand positions = g.Indices({h.batch, h.length}, 0, 19);
  const int64_t rotated = h.size > 2 && g.Chance(0.3) ? h.size / 2 : h.size;
  const auto table = [&] { return g.Weight(h.type, {20, rotated / 2}); };
  const std::string attributes =
      Join({Flag(g, "interleaved"),
            Substitute("num_heads = $0, rotary_embedding_dim = $1", h.query_count, rotated)});
  if (g.Chance(0.5)) {
    g.Emit("RotaryEmbedding", {x, table(), table(), positions}, attributes);
  } else {
    g.Emit("com.microsoft.RotaryEmbedding", {x, positions, table(), table()}, attributes);
  }
}

void Recurrent(Grower& g) {
  const Operand x = g.Pick(kFloat, 3, 3);
  const auto [op, gates] =
      g.OneOf<std::pair<const char*, int>>({{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}});
  const int64_t hidden = g.OneOf({1, 3, 8, 17});
  const int64_t directions = g.Between(1, 2);
  const std::string direction = directions == 2 ? "direction = \"bidirectional\""
                                                : Choice(g, "direction", {"forward", "reverse"});
  // A longer run would magnify rounding errors inside the call, where the reference cannot see it.
  if (x.dim(0) > 4) return;
  g.Emit(op,
         {x, g.Weight(x.dtype(), {directions, gates * hidden, x.dim(2)}),
          g.Weight(x.dtype(), {directions, gates * hidden, hidden}),
          Maybe(g, g.Weight(x.dtype(), {directions, 2 * gates * hidden})),
          Maybe(g, g.Indices({x.dim(1)}, 0, x.dim(0), DType::kI32)),
          Maybe(g, g.Shaped(x.dtype(), {directions, x.dim(1), hidden}))},
         Join({StrCat("hidden_size = ", hidden), direction, g.OneOf({"", "", "clip = 1.5"}),
               gates == 3 ? Flag(g, "linear_before_reset") : ""}),
         gates == 4 ? 3 : 2);
}

void OnSignals(Grower& g) {
  const auto integer = [&](int64_t lowest, int64_t highest) {
    return g.Indices({}, lowest, highest);
  };
  const int64_t parts = g.Between(1, 2);
  const Operand x = g.Shaped(g.OneOf({DType::kF32, DType::kF32, DType::kF64}),
                             {g.Between(1, 3), g.Extent(), parts});
  const std::string sides = Flag(g, "onesided", 0, 2 - parts);
  switch (g.Between(0, 4)) {
    case 0:
      g.Emit(g.OneOf({"HannWindow", "HammingWindow", "BlackmanWindow"}), {integer(2, 20)},
             Flag(g, "periodic"));
      return;
    case 1:
      g.Emit("MelWeightMatrix", {integer(1, 8), integer(8, 40), integer(8000, 8200),
                                 g.Number(DType::kF32, 20), g.Number(DType::kF32, 3700)});
      return;
    case 2: {
      const int64_t frame = g.Between(1, std::min<int64_t>(x.dim(1), 20));
      g.Emit("STFT",
             {x, integer(1, 5), Maybe(g, g.Weight(x.dtype(), {frame})), integer(frame, frame)},
             sides);
      return;
    }
    default:
      g.Emit("DFT", {x, Maybe(g, integer(1, 20)), integer(0, 1)},
             g.Chance(0.3) ? "inverse = 1" : sides);
  }
}

void Loss(Grower& g) {
  const Operand x = g.Pick(kFloat, 2, 4);
  Ints labels = x.shape();
  labels.erase(labels.begin() + 1);
  g.Emit(
      g.OneOf({"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}),
      {x, g.Indices(labels, 0, x.dim(1) - 1)},
      Join({Choice(g, "reduction", {"none", "sum", "mean"}), g.OneOf({"", "ignore_index = 1"})}));
}

}  // namespace

Recipes LayerRecipes() {
  return {
      {4, Normalize},           {2, FusedNormalize}, {8, MatMul},
      {3, OnMatrices},          {2, Einsum},         {2, FusedProduct},
      {2, Attention},           {2, WholeAttention}, {1, ProjectedAttention},
      {1, GroupQueryAttention}, {1, Rotate},         {2, Recurrent},
      {2, OnSignals},           {1, Loss},
  };
}

}  // namespace weft::fuzz
