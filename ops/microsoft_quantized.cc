#include "ops/microsoft_quantized.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/optional_input.h"
#include "ops/quantization.h"

namespace weft::ops {
namespace {

Operator SameAs(const std::string& name) {
  return Define({"axis"}, [=](Builder& b, const OperatorCall& call) {
    return b.Call(name, call.inputs, call.attributes);
  });
}

// Input `first` in floats. Its scale and zero point follow it.
Value Dequantized(Builder& b, const OperatorCall& call, int first) {
  return b.Call("DequantizeLinear",
                {call.input(first), call.input(first + 1), OptionalInput(call, first + 2)});
}

// `x` in `type`, by the scale at input `scale` and the zero point that follows it.
Value Quantized(Builder& b, const Value& x, const OperatorCall& call, int scale, DType type) {
  return b.Call("QuantizeLinear", {x, call.input(scale), OptionalInput(call, scale + 1)},
                {{"output_dtype", static_cast<int64_t>(type)}});
}

// Moves the last axis to second place, or back.
Value MoveChannels(Builder& b, const Value& x, bool to_front) {
  RequireRankAtLeast(x, 3, "the input");
  Ints order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_front ? order.end() - 1 : order.begin() + 2, order.end());
  return b.Call("Transpose", {x}, {{"perm", order}});
}

// The float operator `name`, between a dequantization of each operand and a quantization.
Operator QLinear(const std::string& name, int arity, std::vector<std::string> attributes = {}) {
  return Define(std::move(attributes), [=](Builder& b, const OperatorCall& call) {
    Values operands;
    for (int k = 0; k < arity; ++k) operands.push_back(Dequantized(b, call, 3 * k));
    Attributes passed = call.attributes;
    passed.erase("channels_last");
    const bool moves = Flag(call, "channels_last");
    if (moves) operands[0] = MoveChannels(b, operands[0], true);
    const Value result = b.Call(name, operands, passed);
    return Quantized(b, moves ? MoveChannels(b, result, false) : result, call, 3 * arity,
                     call.input(0).dtype());
  });
}

Value QLinearConcat(Builder& b, const OperatorCall& call) {
  Values parts;
  for (int k = 2; k < std::ssize(call.inputs); k += 3) parts.push_back(Dequantized(b, call, k));
  return Quantized(b, b.Call("Concat", parts, call.attributes), call, 0, call.input(2).dtype());
}

Value QLinearWhere(Builder& b, const OperatorCall& call) {
  const Value chosen =
      b.Call("Where", {call.input(0), Dequantized(b, call, 1), Dequantized(b, call, 4)});
  return Quantized(b, chosen, call, 7, call.input(1).dtype());
}

Value QLinearSoftmax(Builder& b, const OperatorCall& call) {
  const Value x = Dequantized(b, call, 0);
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", -1), x.rank());
  const bool flattens = call.Get<int64_t>("opset") < 13;
  const Value rows =
      flattens ? Reshaped(b, x, Join({Before(x.shape(), axis), {Product(From(x.shape(), axis))}}))
               : x;
  return Quantized(b, Reshaped(b, b.Call("Softmax", {rows}, {{"axis", axis}}), x.shape()), call, 3,
                   call.input(0).dtype());
}

Value QGemm(Builder& b, const OperatorCall& call) {
  const auto operand = [&](int input, std::string_view flag) {
    RequireRank(call.input(input), 2, "each factor");
    return Flag(call, flag) ? b.Call("Transpose", {call.input(input)}) : call.input(input);
  };
  const Value sums = PlusInput(b,
                               b.Call("MatMulInteger", {operand(0, "transA"), operand(3, "transB"),
                                                        call.input(2), call.input(5)}),
                               call, 6);
  const Value step = call.has_input(7) ? call.input(7) : ScalarLiteral(DType::kF32, 1);
  const Value scale = MapBroadcast(
      b, {call.input(1), call.input(4), step},
      [&](const std::vector<Expr>& s) { return call.Get("alpha", 1.0) * s[0] * s[1] / s[2]; });
  if (call.has_input(7)) return Requantize(b, sums, scale, call.input(8));
  return b.Call("Mul", {Converted(b, sums, DType::kF32), scale});
}

Value MatMulIntegerToFloat(Builder& b, const OperatorCall& call) {
  const Value sums = b.Call("MatMulInteger", {call.input(0), call.input(1), OptionalInput(call, 4),
                                              OptionalInput(call, 5)});
  const Value product =
      MapBroadcast(b, {sums, call.input(2), call.input(3)}, [](const std::vector<Expr>& x) {
        return Cast(x[1].type(), Cast(DType::kF32, x[0]) * (Widen(x[1]) * Widen(x[2])));
      });
  return PlusInput(b, product, call, 6);
}

Value DynamicQuantizeMatMul(Builder& b, const OperatorCall& call) {
  const Values a = b.CallAll("DynamicQuantizeLinear", {{call.input(0)}, {}, 3});
  return MatMulIntegerToFloat(b, {{a[0], call.input(1), a[1], call.input(2), a[2],
                                   OptionalInput(call, 3), OptionalInput(call, 4)}});
}

// Only the weights lose precision: the activations stay in floats.
Values DynamicQuantizeLstm(Builder& b, const OperatorCall& call) {
  OperatorCall lstm = call;
  lstm.inputs.resize(8);
  for (const int k : {1, 2}) {
    const Value& weights = call.input(k);
    RequireRank(weights, 3, "the weights");
    const auto parameter = [&](int input) {
      const Value& x = call.input(input);
      return Reshaped(b, x, {x.dim(0), 1, Product(From(x.shape(), 1))});
    };
    const Value real = MapBroadcast(
        b, {weights, parameter(6 + 2 * k), parameter(7 + 2 * k)}, [](const std::vector<Expr>& x) {
          return (Cast(x[1].type(), x[0]) - Cast(x[1].type(), x[2])) * x[1];
        });
    lstm.inputs[k] = b.Call("Transpose", {real}, {{"perm", Ints{0, 2, 1}}});
  }
  return b.CallAll("LSTM", lstm);
}

Values QEmbedLayerNormalization(Builder& b, const OperatorCall& call) {
  OperatorCall embed = call;
  embed.inputs.resize(8);
  for (int k = 2; k < 7; ++k) {
    if (!call.has_input(k)) continue;
    embed.inputs[k] =
        b.Call("DequantizeLinear", {call.input(k), call.input(k + 6), call.input(k + 11)});
  }
  return b.CallAll("com.microsoft.EmbedLayerNormalization", embed);
}

int64_t PackedBits(const OperatorCall& call) {
  const int64_t bits = call.Get<int64_t>("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) Unsupported("cannot unpack numbers of ", bits, " bits");
  return bits;
}

DType LevelType(int64_t bits) {
  return bits == 2 ? DType::kU2 : bits == 4 ? DType::kU4 : DType::kU8;
}

// The numbers of `bits` bits that the bytes along the last axis hold, lowest first. There are to be
// `shape` of them, and each row starts a new byte.
Value Unpack(Builder& b, const Value& bytes, const Shape& shape, int64_t bits) {
  if (bytes.dtype() != DType::kU8) Fail("packed numbers must be in bytes, not ", bytes.dtype());
  const int64_t per_byte = 8 / bits;
  const Shape packed = Replace(shape, -1, CeilDiv(shape.back(), per_byte));
  b.RequireEqual(bytes.size(), Product(packed), "the given and expected numbers of packed bytes");
  const Value rows = Reshaped(b, bytes, packed);
  return b.Map(shape, [&](const Indices& i) {
    const Expr byte = rows(Replace(i, -1, i.back() / per_byte));
    return Cast(LevelType(bits), byte >> Cast(DType::kU8, i.back() % per_byte * bits));
  });
}

// The zero points of packed numbers, one for each of `blocks`. By default they are mid-range.
Value BlockZeroPoints(Builder& b, const OperatorCall& call, const Shape& blocks) {
  const int64_t bits = PackedBits(call);
  if (!call.has_input(3)) {
    return b.Map(blocks, [&](const Indices&) { return Cast(LevelType(bits), 1 << (bits - 1)); });
  }
  if (!IsFloat(call.input(3).dtype())) return Unpack(b, call.input(3), blocks, bits);
  return b.Call("Reshape", {call.input(3), IndexLiteral(blocks)});
}

// Reads `x`, with each block along the last axis rounded to 127 steps on either side of zero.
Builder::Element RoundBlocks(Builder& b, const Value& x) {
  const Value largest =
      b.Reduce(Before(x.shape(), -1), {x.dim(-1)}, ExprKind::kMax,
               [&](const Indices& i, const Indices& r) { return Abs(x(Join({i, r}))); });
  const Value scales = b.Map(largest.shape(), [&](const Indices& i) { return largest(i) / 127; });
  const Value bytes = b.Map(x.shape(), [&](const Indices& i) {
    const Expr steps = Apply(ExprKind::kRound, {x(i) / scales(Before(i, -1))});
    return Cast(DType::kI8, Clamp(steps, -127, 127));
  });
  return [=](const Indices& i) { return Cast(scales.dtype(), bytes(i)) * scales(Before(i, -1)); };
}

Value MatMulNBits(Builder& b, const OperatorCall& call) {
  if (call.has_input(4)) Unsupported("g_idx is not supported");
  const int64_t columns = CountAttribute(call, "N");
  const int64_t depth = CountAttribute(call, "K");
  const int64_t block = CountAttribute(call, "block_size");
  const Shape blocks = {columns, CeilDiv(depth, block)};
  const Value levels = Unpack(b, call.input(1), {columns, blocks[1] * block}, PackedBits(call));
  const Value scales = b.Call("Reshape", {call.input(2), IndexLiteral(blocks)});
  const Value zeros = BlockZeroPoints(b, call, blocks);
  const Value& x = call.input(0);
  RequireFloat(x, "the input");
  b.RequireEqual(x.dim(-1), depth, "the input's last dimension and K");
  const DType type = ComputeType(x.dtype());
  const Value blocked =
      b.Map(Join({Before(x.shape(), -1), {blocks[1], block}}), [&](const Indices& i) {
        const Expr k = i[x.rank() - 1] * block + i.back();
        return Widen(x(Replace(Before(i, -1), -1, k), k < depth));
      });
  // Level 4 allows 8-bit activations. The others allow floats that are no quicker than f32.
  Builder::Element left = [&](const Indices& i) { return blocked(i); };
  if (call.Get<int64_t>("accuracy_level", 0) == 4) left = RoundBlocks(b, blocked);
  const Value sums = b.Contract(
      Replace(x.shape(), -1, columns), {blocks[1], block},
      [&](const Indices& i, const Indices& r) { return left(Join({Before(i, -1), r})); },
      [&](const Indices& i, const Indices& r) {
        const Indices own = {i.back(), r[0]};
        return (Cast(type, levels({i.back(), r[0] * block + r[1]})) - Cast(type, zeros(own))) *
               Cast(type, scales(own));
      });
  return PlusInput(b, Converted(b, sums, x.dtype()), call, 5);
}

Value GatherBlockQuantized(Builder& b, const OperatorCall& call) {
  Value levels = call.input(0);
  const Value& scales = call.input(2);
  Value zeros = OptionalInput(call, 3);
  const int gathered = NormalizeAxis(call.Get<int64_t>("gather_axis", 0), levels.rank());
  const int blocked = NormalizeAxis(call.Get<int64_t>("quantize_axis", 1), levels.rank());
  RequireRank(scales, levels.rank(), "the scales");
  if (levels.dtype() == DType::kU8) {
    const int64_t bits = PackedBits(call);
    levels = Unpack(b, levels, Replace(levels.shape(), -1, levels.dim(-1) * (8 / bits)), bits);
    zeros = BlockZeroPoints(b, call, scales.shape());
  }
  const auto gather = [&](const Value& x) {
    return x.defined() ? b.Call("Gather", {x, call.input(1)}, {{"axis", gathered}}) : x;
  };
  const auto dequantize = [&](const Values& inputs, int axis) {
    return b.Call("DequantizeLinear", inputs,
                  {{"axis", axis}, {"block_size", CountAttribute(call, "block_size", 128)}});
  };
  if (blocked == gathered) return gather(dequantize({levels, scales, zeros}, blocked));
  return dequantize({gather(levels), gather(scales), gather(zeros)},
                    blocked < gathered ? blocked : blocked - levels.rank());
}

}  // namespace

Registry MicrosoftQuantizedOperators() {
  return {
      {"com.microsoft.DequantizeLinear", SameAs("DequantizeLinear")},
      {"com.microsoft.DynamicQuantizeLSTM",
       {{"activation_alpha", "activation_beta", "activations", "clip", "direction", "hidden_size",
         "input_forget"},
        DynamicQuantizeLstm}},
      {"com.microsoft.DynamicQuantizeMatMul", Define({}, DynamicQuantizeMatMul)},
      {"com.microsoft.GatherBlockQuantized",
       Define({"bits", "block_size", "gather_axis", "quantize_axis"}, GatherBlockQuantized)},
      {"com.microsoft.MatMulIntegerToFloat", Define({}, MatMulIntegerToFloat)},
      {"com.microsoft.MatMulNBits",
       Define({"K", "N", "accuracy_level", "bits", "block_size"}, MatMulNBits)},
      {"com.microsoft.QEmbedLayerNormalization", {{"epsilon"}, QEmbedLayerNormalization}},
      {"com.microsoft.QGemm", Define({"alpha", "transA", "transB"}, QGemm)},
      {"com.microsoft.QLinearAdd", QLinear("Add", 2)},
      {"com.microsoft.QLinearAveragePool",
       QLinear("AveragePool", 1,
               {"auto_pad", "ceil_mode", "channels_last", "count_include_pad", "kernel_shape",
                "pads", "strides"})},
      {"com.microsoft.QLinearConcat", Define({"axis"}, QLinearConcat)},
      {"com.microsoft.QLinearGlobalAveragePool",
       QLinear("GlobalAveragePool", 1, {"channels_last"})},
      {"com.microsoft.QLinearLeakyRelu", QLinear("LeakyRelu", 1, {"alpha"})},
      {"com.microsoft.QLinearMul", QLinear("Mul", 2)},
      {"com.microsoft.QLinearSigmoid", QLinear("Sigmoid", 1)},
      {"com.microsoft.QLinearSoftmax", Define({"axis", "opset"}, QLinearSoftmax)},
      {"com.microsoft.QLinearWhere", Define({}, QLinearWhere)},
      {"com.microsoft.QuantizeLinear", SameAs("QuantizeLinear")},
  };
}

}  // namespace weft::ops
