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
using enum DType;
using Types::kFloat;
using Operands = std::vector<Operand>;

// Inexact, so that the reference refuses a result that lies too near the middle of two levels.
Operand Scale(Grower& g, double about, const Ints& shape = {}) {
  return g.Inexact(kF32, shape, about / 2, about);
}

Operand Zero(Grower& g, DType type, const Ints& shape = {}) {
  return g.Indices(shape, 0, g.OneOf({0, 9, 127}), type);
}

DType Byte(Grower& g) { return g.OneOf({kU8, kI8}); }

// The bytes, followed by a scale and a zero point.
Operands Levels(Grower& g, const Operand& bytes, double step = 0.02) {
  return {bytes, Scale(g, step), Zero(g, bytes.dtype())};
}

Operands Quantized(Grower& g, int lowest_rank, int highest_rank, DType type) {
  const Operand x = g.Pick(kFloat, lowest_rank, highest_rank);
  if (x.dtype() != kF32 || g.Chance(0.5)) return Levels(g, g.Shaped(type, x.shape()));
  Operands levels = {x, Scale(g, 0.05), Zero(g, type)};
  levels[0] = g.Emit("QuantizeLinear", levels);
  return levels;
}

Operands Chain(const std::vector<Operands>& lists) {
  Operands all;
  for (const Operands& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

void RoundTrip(Grower& g) {
  const Operand x = g.Pick(kFloat);
  if (g.Chance(0.2)) {
    g.Emit("DequantizeLinear", g.EmitAll("DynamicQuantizeLinear", {x}, "", 3));
    return;
  }
  Ints shape;
  std::string attributes;
  const bool in_blocks = x.rank() > 0 && g.Chance(0.25);
  if (in_blocks || (x.rank() > 0 && g.Chance(0.4))) {
    const int64_t axis = g.Axis(x);
    shape = in_blocks ? With(x.shape(), axis, (x.dim(axis) + 3) / 4) : Ints{x.dim(axis)};
    attributes = StrCat("axis = ", axis, in_blocks ? ", block_size = 4" : "");
  }
  const Operand scale = g.Inexact(x.dtype(), shape, 0.02, 0.05);
  if (g.Chance(0.25)) {
    const std::string type = TypeAttribute("output_dtype", g.OneOf({kI4, kU4, kF8E4M3FN, kF8E5M2}));
    g.Emit("DequantizeLinear",
           {g.Private("QuantizeLinear", {x, scale}, Join({attributes, type})), scale}, attributes);
    return;
  }
  const std::string domain = !in_blocks && g.Chance(0.25) ? "com.microsoft." : "";
  const Operand zero = Zero(g, g.OneOf({kU8, kI8, kU8, kI8, kI16, kU16}), shape);
  g.Emit(domain + "DequantizeLinear",
         {g.Emit(domain + "QuantizeLinear", {x, scale, zero}, attributes), scale, zero},
         attributes);
}

void Product(Grower& g) {
  const int64_t kind = g.Between(0, 4);
  const Operands a = Quantized(g, 2, kind == 0 ? 2 : 3, Byte(g));
  const DType type = a[0].dtype();
  const int64_t n = g.Extent();
  const Ints columns = g.Chance(0.5) ? Ints{n} : Ints{};
  const DType weights = type == kI8 ? kI8 : Byte(g);
  const Operands b = {g.Weight(weights, {a[0].dim(-1), n}), Scale(g, 0.02, columns),
                      Zero(g, weights, columns)};
  const Operands result = {Scale(g, 0.5), Zero(g, type)};
  const Operand bias = Maybe(g, g.Weight(kF32, {n}));
  switch (kind) {
    case 0:
      g.Emit("com.microsoft.QGemm",
             Chain({a, b, {Maybe(g, g.Weight(kI32, {n}))}, g.Chance(0.5) ? result : Operands()}));
      return;
    case 1:
      g.Emit("QLinearMatMul", Chain({a, b, result}));
      return;
    case 2:
      g.Emit("MatMulInteger", {a[0], b[0], Maybe(g, a[2]), Maybe(g, b[2])});
      return;
    case 3:
      g.Emit("com.microsoft.MatMulIntegerToFloat", {a[0], b[0], a[1], b[1], a[2], b[2], bias});
      return;
    default:
      g.Emit("com.microsoft.DynamicQuantizeMatMul",
             Chain({{g.Inexact(kF32, a[0].shape(), -2, 2)}, b, {bias}}));
  }
}

void Convolve(Grower& g) {
  const Operands x = Quantized(g, 3, 4, Byte(g));
  const DType type = x[0].dtype();
  const int64_t channels = x[0].dim(1);
  const int64_t groups = g.Chance(0.6) ? 1 : Divisor(g, channels);
  const int64_t filters = groups * (groups > 1 ? 1 : g.OneOf({1, 4, 9, 17}));
  const Ints kernel = Kernel(g, x[0]);
  const Operand weights =
      g.Weight(type == kI8 ? kI8 : Byte(g), Concatenated({filters, channels / groups}, kernel));
  const std::string attributes = Join({Window(g, kernel), StrCat("group = ", groups)});
  const Operand zero = Zero(g, weights.dtype());
  if (g.Chance(0.4)) {
    g.Emit("ConvInteger", {x[0], weights, Maybe(g, x[2]), Maybe(g, zero)}, attributes);
    return;
  }
  g.Emit("QLinearConv",
         Chain({x,
                {weights, Scale(g, 0.02, g.Chance(0.5) ? Ints{filters} : Ints{}), zero,
                 Scale(g, 0.5), Zero(g, type), Maybe(g, g.Weight(kI32, {filters}))}}),
         attributes);
}

void Elementwise(Grower& g) {
  const int64_t kind = g.Between(0, 7);
  const DType type = Byte(g);
  const Operands x = Quantized(g, kind < 2 ? 3 : 1, 4, type);
  const Operands result = {Scale(g, 0.04), Zero(g, type)};
  const auto emit = [&](const char* op, const std::vector<Operands>& operands,
                        const std::string& attributes = "") {
    g.Emit(StrCat("com.microsoft.QLinear", op), Chain(operands), attributes);
  };
  const auto other = [&] { return Levels(g, g.Broadcasting(type, x[0].shape())); };
  switch (kind) {
    case 0:
      return emit("GlobalAveragePool", {x, result}, Flag(g, "channels_last"));
    case 1:
      return emit("AveragePool", {x, result}, Window(g, Kernel(g, x[0]), /*dilates=*/false));
    case 2:
      return emit(g.OneOf({"LeakyRelu", "Sigmoid"}), {x, result});
    case 3:
      return emit("Softmax",
                  {x, {g.Number(kF32, 1.0 / 256), g.Number(type, type == kI8 ? -128 : 0)}},
                  StrCat("axis = ", g.Axis(x[0]), ", opset = ", g.OneOf({11, 13})));
    case 4:
      return emit("Concat", {result, x, Levels(g, g.Shaped(type, x[0].shape()))},
                  StrCat("axis = ", g.Axis(x[0])));
    case 5:
      return emit("Where", {{g.Broadcasting(kBool, x[0].shape())}, x, other(), result});
    default:
      return emit(g.OneOf({"Add", "Mul"}), {x, other(), result});
  }
}

void PackedWeights(Grower& g) {
  const int64_t bits = g.OneOf({4, 4, 4, 8, 2});
  const int64_t block = g.OneOf({16, 32, 32, 64});
  const int64_t n = std::max<int64_t>(g.Extent(), 1);
  const auto packed = [&](const Ints& shape) { return g.Indices(shape, 0, 255, kU8); };
  const auto zeros = [&](int64_t blocks) { return Maybe(g, packed({n, (blocks * bits + 7) / 8})); };
  const std::string attributes = Substitute("bits = $0, block_size = $1", bits, block);
  if (g.Chance(0.25)) {
    g.Emit("com.microsoft.GatherBlockQuantized",
           {packed({n, 2 * block * bits / 8}), g.Indices(Draw(g, g.Between(1, 2), 1, 4), -n, n - 1),
            Scale(g, 0.1, {n, 2}), zeros(2)},
           attributes);
    return;
  }
  const Operand x =
      g.Chance(0.5) ? g.Pick(kFloat, 1, 3) : g.Shaped(kF32, {g.Extent(), block * g.Between(1, 3)});
  const int64_t blocks = (x.dim(-1) + block - 1) / block;
  g.Emit("com.microsoft.MatMulNBits",
         {x, packed({n, blocks, block * bits / 8}), g.Weight(x.dtype(), {n, blocks}), zeros(blocks),
          kAbsent, Maybe(g, g.Weight(x.dtype(), {n}))},
         Join({attributes, Substitute("K = $0, N = $1", x.dim(-1), n)}));
}

void Layers(Grower& g) {
  const Ints tokens = Draw(g, 2, 1, 4);
  const int64_t width = g.OneOf({2, 8, 18});
  const Ints features = Concatenated(tokens, {width});
  if (g.Chance(0.33)) {
    g.Emit("com.microsoft.QAttention",
           {g.Shaped(kU8, features), g.Weight(kU8, {width, 3 * width}), g.Weight(kF32, {3 * width}),
            Scale(g, 0.01), Scale(g, 0.004), kAbsent, Zero(g, kU8), Zero(g, kU8)},
           Join({"num_heads = 2", Flag(g, "unidirectional")}));
  } else if (g.Chance(0.5)) {
    g.Emit("com.microsoft.DynamicQuantizeLSTM",
           {g.Shaped(kF32, features), g.Weight(kU8, {1, width, 12}), g.Weight(kU8, {1, 3, 12}),
            kAbsent, kAbsent, kAbsent, kAbsent, kAbsent, Scale(g, 0.01, {1}), Zero(g, kU8, {1}),
            Scale(g, 0.01, {1}), Zero(g, kU8, {1})},
           "hidden_size = 3", 3);
  } else {
    Operands operands = {g.Indices(tokens, 0, 6, kI32), g.Indices(tokens, 0, 1, kI32)};
    for (const Ints& shape : {Ints{7, width}, {4, width}, {2, width}, {width}, {width}}) {
      operands.push_back(g.Weight(kU8, shape));
    }
    operands.push_back(kAbsent);
    for (int table = 0; table < 5; ++table) operands.push_back(Scale(g, 0.02));
    for (int table = 0; table < 5; ++table) operands.push_back(Zero(g, kU8));
    g.Emit("com.microsoft.QEmbedLayerNormalization", operands, "epsilon = 0.001", 2);
  }
}

}  // namespace

Recipes QuantizedRecipes() {
  return {
      {3, RoundTrip},   {2, Product},       {2, Convolve},
      {3, Elementwise}, {2, PackedWeights}, {1, Layers},
  };
}

}  // namespace weft::fuzz
