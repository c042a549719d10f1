#include "ops/microsoft_fused.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "ops/definition.h"
#include "ops/optional_input.h"

namespace weft::ops {
namespace {

constexpr double kDefaultEpsilon = 1e-12;

Operator BiasedGelu(const std::string& approximation) {
  return Define({}, [=](Builder& b, const OperatorCall& call) {
    return b.Call("Gelu", {PlusInput(b, call.input(0), call, 1)}, {{"approximate", approximation}});
  });
}

Value Scaled(Builder& b, const Value& x, double factor) {
  if (factor == 1) return x;
  return b.Map(x.shape(), [&](const Indices& i) { return Cast(x.dtype(), Widen(x(i)) * factor); });
}

Value QuickGelu(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  return b.Call("Mul", {x, b.Call("Sigmoid", {Scaled(b, x, call.Get("alpha", 1.702))})});
}

Value SimplifiedLayerNormalization(Builder& b, const OperatorCall& call) {
  return b.Call("RMSNormalization", call.inputs, call.attributes);
}

// The output, the mean, the inverse deviation, and the sum that was normalized.
Values SkipLayerNormalization(Builder& b, const OperatorCall& call) {
  const Value sum = PlusInput(b, b.Call("Add", {call.input(0), call.input(1)}), call, 4);
  Values results =
      b.CallAll("LayerNormalization", {{sum, call.input(2), OptionalInput(call, 3)},
                                       {{"epsilon", call.Get("epsilon", kDefaultEpsilon)}},
                                       3});
  results.push_back(sum);
  return results;
}

Values SkipSimplifiedLayerNormalization(Builder& b, const OperatorCall& call) {
  const Value sum = PlusInput(b, b.Call("Add", {call.input(0), call.input(1)}), call, 3);
  const double epsilon = call.Get("epsilon", kDefaultEpsilon);
  const Value wide = Converted(b, sum, DType::kF32);
  const Value squares = b.Call("ReduceMean", {b.Call("Mul", {wide, wide}), IndexLiteral({-1})});
  return {b.Call("RMSNormalization", {sum, call.input(2)}, {{"epsilon", epsilon}}),
          b.Map(squares.shape(), [](const Indices&) { return Constant(DType::kF32, 0); }),
          b.Map(squares.shape(), [&](const Indices& i) { return 1 / Sqrt(squares(i) + epsilon); }),
          sum};
}

// The output, each row's count of unmasked tokens, and the sum that was normalized.
Values EmbedLayerNormalization(Builder& b, const OperatorCall& call) {
  const Value& tokens = call.input(0);
  RequireRank(tokens, 2, "the tokens");
  const Value positions =
      call.has_input(8)
          ? call.input(8)
          : b.Map({tokens.dim(1)}, [](const Indices& i) { return Cast(DType::kI64, i[0]); });
  Value sum = b.Call("Add", {b.Call("Gather", {call.input(2), tokens}),
                             b.Call("Gather", {call.input(3), positions})});
  if (call.has_input(1))
    sum = b.Call("Add", {sum, b.Call("Gather", {call.input(4), call.input(1)})});
  if (call.has_input(7)) RequireShape(b, call.input(7), tokens.shape(), "the mask");
  const Value lengths = b.Reduce(
      {tokens.dim(0)}, {tokens.dim(1)}, ExprKind::kAdd, [&](const Indices& i, const Indices& r) {
        return Cast(DType::kI32, call.has_input(7) ? Eq(call.input(7)({i[0], r[0]}), 1) : false);
      });
  return {b.Call("LayerNormalization", {sum, call.input(5), call.input(6)},
                 {{"epsilon", call.Get("epsilon", kDefaultEpsilon)}}),
          lengths, sum};
}

Value FusedConv(Builder& b, const OperatorCall& call) {
  Attributes window = call.attributes;
  window.erase("activation");
  window.erase("activation_params");
  const Value sums = PlusInput(
      b, b.Call("Conv", {call.input(0), call.input(1), OptionalInput(call, 2)}, window), call, 3);
  if (!call.has("activation")) return sums;
  const std::string activation =
      Choice(call, "activation",
             {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid", "HardSwish"});
  Values inputs = {sums};
  Attributes attributes;
  for (const double parameter : call.Get<std::vector<double>>("activation_params", {})) {
    if (activation == "Clip") {
      inputs.push_back(ScalarLiteral(sums.dtype(), parameter));
    } else if (activation != "HardSwish") {
      attributes.emplace(attributes.empty() ? "alpha" : "beta", parameter);
    }
  }
  return b.Call(activation, inputs, attributes);
}

Value FusedGemm(Builder& b, const OperatorCall& call) {
  constexpr std::string_view kPrefix = "activation_";
  Attributes product;
  Attributes activation;
  for (const auto& [name, value] : call.attributes) {
    if (name.starts_with(kPrefix)) {
      activation.emplace(name.substr(kPrefix.size()), value);
    } else if (name != "activation") {
      product.emplace(name, value);
    }
  }
  const Value sums = b.Call("Gemm", call.inputs, product);
  if (!call.has("activation")) return sums;
  return b.Call(Choice(call, "activation",
                       {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Elu", "Selu",
                        "Softplus", "Softsign", "ThresholdedRelu"}),
                {sums}, activation);
}

Value FusedMatMul(Builder& b, const OperatorCall& call) {
  const auto operand = [&](int input, const std::string& letter) {
    const Value& x = call.input(input);
    if (x.rank() < 2) return x;
    Ints order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    // The rows come first, before the batch.
    if (Flag(call, "transBatch" + letter))
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (Flag(call, "trans" + letter)) std::swap(order[x.rank() - 2], order[x.rank() - 1]);
    return b.Call("Transpose", {x}, {{"perm", order}});
  };
  return Scaled(b, b.Call("MatMul", {operand(0, "A"), operand(1, "B")}), call.Get("alpha", 1.0));
}

}  // namespace

Registry MicrosoftFusedOperators() {
  const Operator simplified =
      Define({"axis", "epsilon", "stash_type"}, SimplifiedLayerNormalization);
  return {
      {"SimplifiedLayerNormalization", simplified},
      {"com.microsoft.BiasGelu", BiasedGelu("none")},
      {"com.microsoft.EmbedLayerNormalization",
       {{"epsilon", "mask_index_type"}, EmbedLayerNormalization}},
      {"com.microsoft.FastGelu", BiasedGelu("tanh")},
      {"com.microsoft.FusedConv", Define({"activation", "activation_params", "auto_pad",
                                          "dilations", "group", "kernel_shape", "pads", "strides"},
                                         FusedConv)},
      {"com.microsoft.FusedGemm", Define({"activation", "activation_alpha", "activation_beta",
                                          "activation_gamma", "alpha", "beta", "transA", "transB"},
                                         FusedGemm)},
      {"com.microsoft.FusedMatMul",
       Define({"alpha", "transA", "transB", "transBatchA", "transBatchB"}, FusedMatMul)},
      {"com.microsoft.Gelu", BiasedGelu("none")},
      {"com.microsoft.QuickGelu", Define({"alpha"}, QuickGelu)},
      {"com.microsoft.SimplifiedLayerNormalization", simplified},
      {"com.microsoft.SkipLayerNormalization", {{"epsilon"}, SkipLayerNormalization}},
      {"com.microsoft.SkipSimplifiedLayerNormalization",
       {{"epsilon"}, SkipSimplifiedLayerNormalization}},
  };
}

}  // namespace weft::ops
