#include "ops/activation.h"

#include <numbers>
#include <utility>

#include "ops/broadcast.h"
#include "ops/definition.h"

namespace weft::ops {
namespace {

// `function` sees a float of at least 32 bits, whatever the input's type.
Operator Activation(std::vector<std::string> attributes,
                    std::function<Expr(const Expr&, const OperatorCall&)> function) {
  return Define(std::move(attributes), [=](Builder& b, const OperatorCall& call) {
    return MapBroadcast(b, {call.input(0)}, [&](const std::vector<Expr>& x) {
      return Cast(x[0].type(), function(WidenToFloat(x[0]), call));
    });
  });
}

Operator Activation(Expr (*function)(const Expr&)) {
  return Activation({}, [=](const Expr& x, const OperatorCall&) { return function(x); });
}

Operator WithAlpha(float fallback, Expr (*function)(const Expr&, double alpha)) {
  return Activation({"alpha"}, [=](const Expr& x, const OperatorCall& call) {
    return function(x, call.Get<double>("alpha", fallback));
  });
}

Expr Tanh(const Expr& x) { return Apply(ExprKind::kTanh, {x}); }

Expr Sigmoid(const Expr& x) { return 1.0 / (1.0 + Exp(-x)); }

// exp(x) - 1 for x <= 0, exact near 0 and made of functions that vectorize.
Expr NegativeExpm1(const Expr& x) {
  const Expr t = Tanh(x * 0.5);
  return 2.0 * t / (1.0 - t);
}

Expr Softplus(const Expr& x) {
  // log(1 + y), with the factor that undoes the rounding of the sum.
  const Expr y = Exp(-Abs(x));
  const Expr sum = 1.0 + y;
  return Max(x, 0.0) + Select(Eq(sum, 1.0), y, Log(sum) * (y / (sum - 1.0)));
}

Expr Softsign(const Expr& x) { return x / (1.0 + Abs(x)); }

Expr Mish(const Expr& x) { return x * Tanh(Softplus(x)); }

Expr HardSwish(const Expr& x) { return x * Clamp(x * (1.0 / 6) + 0.5, 0.0, 1.0); }

Expr LeakyRelu(const Expr& x, double alpha) { return Select(x < 0, x * alpha, x); }

Expr Elu(const Expr& x, double alpha) { return Select(x < 0, alpha * NegativeExpm1(x), x); }

Expr Celu(const Expr& x, double alpha) {
  const Expr grown = alpha > 0 ? NegativeExpm1(x / alpha) : Exp(x / alpha) - 1.0;
  return Select(x < 0, alpha * grown, x);
}

Expr Swish(const Expr& x, double alpha) { return x * Sigmoid(x * alpha); }

Expr ThresholdedRelu(const Expr& x, double alpha) {
  return Select(x > alpha, x, Constant(x.type(), 0));
}

Expr Selu(const Expr& x, const OperatorCall& call) {
  return call.Get<double>("gamma", 1.05070102F) * Elu(x, call.Get<double>("alpha", 1.67326319F));
}

Expr HardSigmoid(const Expr& x, const OperatorCall& call) {
  return Clamp(x * call.Get<double>("alpha", 0.2F) + call.Get<double>("beta", 0.5), 0.0, 1.0);
}

Expr Gelu(const Expr& x, const OperatorCall& call) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Expr step = Choice(call, "approximate", {"none", "tanh"}) == "tanh"
                        ? Tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x))
                        : Apply(ExprKind::kErf, {x * (1 / sqrt2)});
  return 0.5 * x * (1.0 + step);
}

Expr Shrink(const Expr& x, const OperatorCall& call) {
  const double bias = call.Get<double>("bias", 0);
  const double lambda = call.Get<double>("lambd", 0.5);
  return Select(x < -lambda, x + bias, Select(x > lambda, x - bias, Constant(x.type(), 0)));
}

Value Relu(Builder& b, const OperatorCall& call) {
  return MapBroadcast(b, {call.input(0)}, [](const std::vector<Expr>& x) { return Max(x[0], 0); });
}

Value PRelu(Builder& b, const OperatorCall& call) {
  CommonType(call.inputs);
  const Value& x = call.input(0);
  const Value& slope = call.input(1);
  RequireBroadcastsTo(b, slope.shape(), x.shape(), "the slope");
  return b.Map(x.shape(), [&](const Indices& i) {
    return Select(x(i) < 0, x(i) * BroadcastLoad(b, slope, x.shape(), i), x(i));
  });
}

}  // namespace

Registry ActivationOperators() {
  return {
      {"Celu", WithAlpha(1, Celu)},
      {"Elu", WithAlpha(1, Elu)},
      {"Gelu", Activation({"approximate"}, Gelu)},
      {"HardSigmoid", Activation({"alpha", "beta"}, HardSigmoid)},
      {"HardSwish", Activation(HardSwish)},
      {"LeakyRelu", WithAlpha(0.01F, LeakyRelu)},
      {"Mish", Activation(Mish)},
      {"PRelu", Define({}, PRelu)},
      {"Relu", Define({}, Relu)},
      {"Selu", Activation({"alpha", "gamma"}, Selu)},
      {"Shrink", Activation({"bias", "lambd"}, Shrink)},
      {"Sigmoid", Activation(Sigmoid)},
      {"Softplus", Activation(Softplus)},
      {"Softsign", Activation(Softsign)},
      {"Swish", WithAlpha(1, Swish)},
      {"ThresholdedRelu", WithAlpha(1, ThresholdedRelu)},
  };
}

}  // namespace weft::ops
