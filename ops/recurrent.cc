#include "ops/recurrent.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "ir/traverse.h"
#include "ops/definition.h"
#include "ops/recurrence.h"

// One matmul applies the input weights to all time steps, and a recurrence then applies the others,
// with a lane for each direction. The state stays in the compute type throughout.

namespace weft::ops {
namespace {

enum Input : int { kX, kW, kR, kBias, kLengths, kInitialState, kPeepholes = 7 };

using Activation = std::function<Expr(const Expr&)>;
using Fields = std::vector<Field>;

struct ActivationForm {
  std::string_view name;
  std::optional<double> alpha;  // The default, if it takes one.
  std::optional<double> beta;
};

constexpr ActivationForm kActivationForms[] = {
    {"Affine", 1, 0},
    {"Elu", 1},
    {"HardSigmoid", 0.2, 0.5},
    {"LeakyRelu", 0.01},
    {"Relu"},
    {"ScaledTanh", 1, 1},
    {"Sigmoid"},
    {"Softplus"},
    {"Softsign"},
    {"Tanh"},
    {"ThresholdedRelu", 1},
};

Expr Activate(const Registry& registry, std::string_view name, const Attributes& attributes,
              const Expr& x) {
  if (name == "Affine" || name == "ScaledTanh") {
    const double alpha = std::get<double>(attributes.at("alpha"));
    const double beta = std::get<double>(attributes.at("beta"));
    return name == "Affine" ? x * alpha + beta : Apply(ExprKind::kTanh, {x * beta}) * alpha;
  }
  // The others are operators, each one Map. Its element is the formula.
  Builder b(registry, Builder::Mode::kExpandOperators);
  const Value scalar(Type{x.type()});
  const Region call = b.BuildRegion(
      {scalar}, [&] { return Values{b.Call(std::string(name), {scalar}, attributes)}; });
  if (call.nodes.size() != 1) Unsupported(name, " cannot be an activation");
  return Substitute(call.nodes[0].kernel.stages.at(0).stores.at(0).value, {{scalar({}), x}});
}

// Those of all directions. Each takes the next alpha and beta only if it has a use for them.
std::vector<Activation> ReadActivations(Builder& b, const OperatorCall& call,
                                        std::vector<std::string> defaults, int directions) {
  const size_t count = defaults.size() * directions;
  auto names = call.Get<std::vector<std::string>>("activations", defaults);
  if (names.size() == defaults.size()) {
    for (size_t i = 0; names.size() < count; ++i) names.push_back(names[i]);
  }
  if (names.size() < count) Fail("expected ", count, " activations, not ", names.size());
  std::vector<Activation> activations;
  size_t alphas_taken = 0;
  size_t betas_taken = 0;
  for (const std::string& name : names) {
    const auto* form = std::ranges::find_if(kActivationForms, [&](const ActivationForm& known) {
      return absl::EqualsIgnoreCase(known.name, name);
    });
    if (form == std::end(kActivationForms)) Fail("unknown activation ", name);
    Attributes attributes;
    const auto take = [&](const std::string& key, double fallback, size_t& taken) {
      const auto given = call.Get<std::vector<double>>("activation_" + key, {});
      attributes[key] = taken < given.size() ? given[taken++] : fallback;
    };
    if (form->alpha) take("alpha", *form->alpha, alphas_taken);
    if (form->beta) take("beta", *form->beta, betas_taken);
    activations.emplace_back([&b, form, attributes](const Expr& x) {
      return Activate(b.registry(), form->name, attributes, x);
    });
  }
  return activations;
}

// What a cell sees of one step. Fields take a direction, a row and a unit.
struct Step {
  StepBuilder& builder;
  const OperatorCall& call;
  Expr hidden;
  // Those of the first direction, and of the last, which may be the same.
  std::span<const Activation> first_activations;
  std::span<const Activation> last_activations;
  Field projected;  // The input's share of all the gates.

  Field Part(const Field& gates, int gate) const {
    return
        [=, first = hidden * gate](const Indices& i) { return gates({i[0], i[1], first + i[2]}); };
  }

  // `state` times the recurrent weights of `count` gates, plus their biases.
  Field Recurrent(const Field& state, int gate, int count) const {
    const Value& weights = call.input(kR);
    const Expr first = hidden * gate;
    const Field product = builder.Multiply(
        state, [&](const Indices& i) { return Widen(weights({i[0], first + i[1], i[2]})); },
        hidden * count);
    if (!call.has_input(kBias)) return product;
    return [=, bias = call.input(kBias), start = weights.dim(1) + first](const Indices& i) {
      return product(i) + Widen(bias({i[0], start + i[2]}));
    };
  }

  Field Activated(int activation, const Field& x) const {
    return [=, first = first_activations[activation],
            last = last_activations[activation]](const Indices& i) {
      const Expr argument = x(i);
      return Select(Eq(i[0], 0), first(argument), last(argument));
    };
  }

  Field Gate(int gate, int activation, const Field& recurrent) const {
    const double clip = call.Get<double>("clip", kInfinity);
    return Activated(activation, [=, input = Part(projected, gate)](const Indices& i) {
      const Expr sum = input(i) + recurrent(i);
      return clip == kInfinity ? sum : Clamp(sum, -clip, clip);
    });
  }
};

Field Times(const Field& a, const Field& b) {
  return [=](const Indices& i) { return a(i) * b(i); };
}

Fields RnnCell(const Step& step, const Fields& state) {
  return {step.Gate(0, 0, step.Recurrent(state[0], 0, 1))};
}

// The gates are update, reset and hidden.
Fields GruCell(const Step& step, const Fields& state) {
  const Field& h = state[0];
  const bool resets_last = Flag(step.call, "linear_before_reset");
  const Field recurrent = step.Recurrent(h, 0, resets_last ? 3 : 2);
  const Field update = step.Gate(0, 0, step.Part(recurrent, 0));
  const Field reset = step.Gate(1, 0, step.Part(recurrent, 1));
  const Field candidate = step.Gate(
      2, 1,
      resets_last ? Times(reset, step.Part(recurrent, 2)) : step.Recurrent(Times(reset, h), 2, 1));
  return {[=](const Indices& i) { return (1.0 - update(i)) * candidate(i) + update(i) * h(i); }};
}

// The gates are input, output, forget and cell. The first three may peep at the cell.
Fields LstmCell(const Step& step, const Fields& state) {
  const Field recurrent = step.Recurrent(state[0], 0, 4);
  const auto peeping_gate = [&](int gate, const Field& cell) {
    const Field share = step.Part(recurrent, gate);
    if (!step.call.has_input(kPeepholes)) return step.Gate(gate, 0, share);
    const Field peephole = step.Part(
        [all = step.call.input(kPeepholes)](const Indices& i) { return Widen(all({i[0], i[2]})); },
        gate);
    return step.Gate(gate, 0, [=](const Indices& i) { return share(i) + peephole(i) * cell(i); });
  };
  const Field input = peeping_gate(0, state[1]);
  const Field forget = peeping_gate(2, state[1]);
  const Field candidate = step.Gate(3, 1, step.Part(recurrent, 3));
  const Field cell = [=, coupled = Flag(step.call, "input_forget")](const Indices& i) {
    return (coupled ? 1.0 - input(i) : forget(i)) * state[1](i) + input(i) * candidate(i);
  };
  return {Times(peeping_gate(1, cell), step.Activated(2, cell)), cell};
}

struct Cell {
  int gates;
  int states;
  std::vector<std::string> activations;
  Fields (*advance)(const Step&, const Fields& state);
};

class Layer {
 public:
  Layer(Builder& b, const OperatorCall& call, const Cell& cell)
      : b_(b),
        call_(call),
        cell_(cell),
        direction_(Choice(call, "direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        batch_first_(Flag(call, "layout")) {
    const Value& x = call.input(kX);
    RequireFloat(x, "the input");
    RequireRank(x, 3, "the input");
    RequireRank(call.input(kR), 3, "the recurrent weights");
    steps_ = x.dim(batch_first_ ? 1 : 0);
    batch_ = x.dim(batch_first_ ? 0 : 1);
    hidden_ = call.input(kR).dim(2);
    if (call.has("hidden_size")) {
      hidden_ = b.RequireEqual(hidden_, call.Get<int64_t>("hidden_size"), "the hidden sizes");
    }
    const Expr rows = hidden_ * cell.gates;
    Expect(kW, {directions_, rows, x.dim(2)}, "the weights");
    Expect(kR, {directions_, rows, hidden_}, "the recurrent weights");
    Expect(kBias, {directions_, rows * 2}, "the bias");
    Expect(kLengths, {batch_}, "the lengths");
    Expect(kPeepholes, {directions_, hidden_ * 3}, "the peepholes");
    for (int k = 0; k < cell.states; ++k) {
      Expect(kInitialState + k, Arranged({directions_, batch_, hidden_}), "the initial state");
    }
  }

  Values Run() {
    if (call_.has_input(kLengths)) CheckLengths();
    const Values states = RunSteps();
    const DType type = call_.input(kX).dtype();
    // Rows past the end of their sequence are zero, as is the last state of an empty one.
    const Shape all_steps = batch_first_ ? Shape{batch_, steps_, directions_, hidden_}
                                         : Shape{steps_, directions_, batch_, hidden_};
    Values results = {b_.Map(all_steps, [&](const Indices& j) {
      const Indices i = batch_first_ ? Indices{j[1], j[2], j[0], j[3]} : j;
      return Cast(type, Select(IsActive(i[0], i[2]), states.back()(i), 0.0));
    })};
    for (int k = 0; k < cell_.states; ++k) {
      results.push_back(b_.Map(Arranged({directions_, batch_, hidden_}), [&](const Indices& j) {
        const Indices i = Arranged(j);
        return Cast(type, Select(IsActive(0, i[1]), states[k](i), 0.0));
      }));
    }
    return results;
  }

 private:
  // Swaps the batch with the axis before it if the batch comes first.
  Shape Arranged(Shape shape) const {
    if (batch_first_) std::swap(shape[0], shape[1]);
    return shape;
  }

  void Expect(int input, const Shape& shape, const std::string& what) {
    if (!call_.has_input(input)) return;
    const Value& value = call_.input(input);
    RequireRank(value, static_cast<int>(shape.size()), what);
    if (input != kLengths) CommonType({call_.input(kX), value});
    for (int axis = 0; axis < value.rank(); ++axis) {
      b_.RequireEqual(value.dim(axis), shape[axis],
                      absl::StrCat("the actual and the needed size of axis ", axis, " of ", what));
    }
  }

  void CheckLengths() {
    const Value& given = call_.input(kLengths);
    RequireInteger(given, "the lengths");
    lengths_ = b_.Map({batch_}, [&](const Indices& i) {
      const Expr length = Cast(DType::kI64, given(i));
      const Expr fits = (length >= 0) & (length <= Cast(DType::kI64, steps_));
      return Select(Check(fits, length, "the sequence length {} is out of range"), length, 0);
    });
  }

  Expr IsActive(const Expr& time, const Expr& row) const {
    return lengths_.defined() ? Cast(DType::kI64, time) < lengths_({row}) : true;
  }

  Expr Time(const Expr& direction, const Expr& step) const {
    return Select(Eq(direction, direction_ == "reverse" ? 0 : 1), steps_ - 1 - step, step);
  }

  // [time, batch, directions, gates * hidden]
  Value ProjectInputs() {
    const Value& x = call_.input(kX);
    const Shape shape = {steps_, batch_, directions_, hidden_ * cell_.gates};
    const Value product = b_.Contract(
        shape, {x.dim(2)},
        [&](const Indices& i, const Indices& r) { return Widen(x(Arranged({i[0], i[1], r[0]}))); },
        [&](const Indices& i, const Indices& r) {
          return Widen(call_.input(kW)({i[2], i[3], r[0]}));
        });
    if (!call_.has_input(kBias)) return product;
    return b_.Map(shape, [&](const Indices& i) {
      return product(i) + Widen(call_.input(kBias)({i[2], i[3]}));
    });
  }

  Values RunSteps() {
    const std::vector<Activation> all = ReadActivations(b_, call_, cell_.activations, directions_);
    const std::span<const Activation> last =
        std::span(all).subspan((directions_ - 1) * cell_.activations.size());
    const Value projected = ProjectInputs();
    Recurrence recurrence{steps_, {directions_, batch_, hidden_}, hidden_ * hidden_ * cell_.gates};
    for (int k = 0; k < cell_.states; ++k) {
      recurrence.initial.emplace_back([&, input = kInitialState + k](const Indices& i) {
        return call_.has_input(input) ? Widen(call_.input(input)(Arranged(i)))
                                      : Constant(projected.dtype(), 0);
      });
    }
    recurrence.time = [&](const Expr& direction, const Expr& step) {
      return Time(direction, step);
    };
    recurrence.cell = [&](StepBuilder& builder, const Expr& step, const Fields& state) {
      const Field input = [&, step](const Indices& i) {
        return projected({Time(i[0], step), i[1], i[0], i[2]});
      };
      Fields next = cell_.advance({builder, call_, hidden_, all, last, input}, state);
      for (size_t k = 0; k < next.size(); ++k) {
        next[k] = [this, step, advanced = next[k], kept = state[k]](const Indices& i) {
          return Select(IsActive(Time(i[0], step), i[1]), advanced(i), kept(i));
        };
      }
      return next;
    };
    return Recur(b_, recurrence);
  }

  Builder& b_;
  const OperatorCall& call_;
  const Cell& cell_;
  const std::string direction_;
  const int directions_;
  const bool batch_first_;
  Expr steps_;
  Expr batch_;
  Expr hidden_;
  Value lengths_;
};

Operator Recurrent(Cell cell, std::vector<std::string> attributes) {
  attributes.insert(attributes.end(), {"activation_alpha", "activation_beta", "activations", "clip",
                                       "direction", "hidden_size", "layout"});
  return {std::move(attributes), [cell = std::move(cell)](Builder& b, const OperatorCall& call) {
            return Layer(b, call, cell).Run();
          }};
}

}  // namespace

Registry RecurrentOperators() {
  return {
      {"GRU", Recurrent({3, 1, {"Sigmoid", "Tanh"}, GruCell}, {"linear_before_reset"})},
      {"LSTM", Recurrent({4, 2, {"Sigmoid", "Tanh", "Tanh"}, LstmCell}, {"input_forget"})},
      {"RNN", Recurrent({1, 1, {"Tanh"}, RnnCell}, {})},
  };
}

}  // namespace weft::ops
