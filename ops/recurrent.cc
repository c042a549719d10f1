#include "ops/recurrent.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "ops/control_flow.h"
#include "ops/definition.h"

// For each direction, one matmul applies the input weights to all time steps, and a loop then
// applies the recurrent ones. The state stays in the compute type throughout.

namespace weft::ops {
namespace {

enum Input : int { kX, kW, kR, kBias, kLengths, kInitialState, kPeepholes = 7 };

using Activation = std::function<Value(const Value&)>;
using Element = std::function<Expr(const Expr& row, const Expr& unit)>;

struct ActivationForm {
  std::string_view name;
  std::optional<double> alpha;  // The default, if it takes one.
  std::optional<double> beta;
};

constexpr ActivationForm kActivationForms[] = {
    {"Affine", 1, 0}, {"Elu", 1},  {"HardSigmoid", 0.2, 0.5}, {"LeakyRelu", 0.01},
    {"Relu"},         {"ScaledTanh", 1, 1}, {"Sigmoid"},      {"Softplus"},
    {"Softsign"},     {"Tanh"},    {"ThresholdedRelu", 1},
};

Value Activate(Builder& b, std::string_view name, const Attributes& attributes, const Value& x) {
  if (name != "Affine" && name != "ScaledTanh") return b.Call(std::string(name), {x}, attributes);
  const double alpha = std::get<double>(attributes.at("alpha"));
  const double beta = std::get<double>(attributes.at("beta"));
  return b.Map(x.shape(), [&](const Indices& i) {
    return name == "Affine" ? x(i) * alpha + beta : Apply(ExprKind::kTanh, {x(i) * beta}) * alpha;
  });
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
    activations.emplace_back(
        [&b, form, attributes](const Value& x) { return Activate(b, form->name, attributes, x); });
  }
  return activations;
}

// What a cell sees of one step in one direction. Its values are of shape [batch, hidden].
struct Step {
  Builder& b;
  const OperatorCall& call;
  int direction;
  Shape shape;
  std::vector<Activation> activations;
  Value projected;  // [time, batch, gates * hidden]
  Expr time;

  Expr Column(int gate, const Expr& unit) const { return shape[1] * gate + unit; }

  Value Map(const Element& element) const {
    return b.Map(shape, [&](const Indices& i) { return element(i[0], i[1]); });
  }

  // `state` times the recurrent weights of `count` gates, plus their biases.
  Value Recur(const Value& state, int first, int count) const {
    return Project(b, call, kR, direction, {shape[0], shape[1] * count}, Column(first, 0),
                   [&](const Indices& i, const Expr& k) { return state({i[0], k}); });
  }

  // Activates the input's share of a gate plus `recurrent`.
  Value Gate(int gate, int activation, const Element& recurrent) const {
    return activations[activation](Map([&](const Expr& row, const Expr& unit) {
      const Expr sum = projected({time, row, Column(gate, unit)}) + recurrent(row, unit);
      if (!call.has("clip")) return sum;
      return Clamp(sum, -call.Get<double>("clip"), call.Get<double>("clip"));
    }));
  }

  Element Share(const Value& recurrent, int gate) const {
    return [=, this](const Expr& row, const Expr& unit) {
      return recurrent({row, Column(gate, unit)});
    };
  }

  // Rows times the weights `which` from row `first` on, plus their half of the bias.
  static Value Project(Builder& b, const OperatorCall& call, Input which, int direction,
                       const Shape& shape, const Expr& first,
                       const std::function<Expr(const Indices& i, const Expr& k)>& element) {
    const Value& weights = call.input(which);
    const Value product = b.Contract(
        shape, {weights.dim(2)}, [&](const Indices& i, const Indices& r) { return element(i, r[0]); },
        [&](const Indices& i, const Indices& r) {
          return Widen(weights({direction, first + i.back(), r[0]}));
        });
    if (!call.has_input(kBias)) return product;
    const Expr start = which == kR ? weights.dim(1) + first : first;
    return b.Map(shape, [&](const Indices& i) {
      return product(i) + Widen(call.input(kBias)({direction, start + i.back()}));
    });
  }
};

Values RnnCell(const Step& step, const Values& state) {
  return {step.Gate(0, 0, step.Share(step.Recur(state[0], 0, 1), 0))};
}

// The gates are update, reset and hidden.
Values GruCell(const Step& step, const Values& state) {
  const Value& h = state[0];
  const bool resets_last = Flag(step.call, "linear_before_reset");
  const Value recurrent = step.Recur(h, 0, resets_last ? 3 : 2);
  const Value update = step.Gate(0, 0, step.Share(recurrent, 0));
  const Value reset = step.Gate(1, 0, step.Share(recurrent, 1));
  const auto times_reset = [&](const Element& element) -> Element {
    return [=](const Expr& row, const Expr& unit) { return reset({row, unit}) * element(row, unit); };
  };
  const Value candidate = step.Gate(
      2, 1,
      resets_last ? times_reset(step.Share(recurrent, 2))
                  : step.Share(step.Recur(step.Map(times_reset(step.Share(h, 0))), 2, 1), 0));
  return {step.b.Map(step.shape, [&](const Indices& i) {
    return (1.0 - update(i)) * candidate(i) + update(i) * h(i);
  })};
}

// The gates are input, output, forget and cell. The first three may peep at the cell.
Values LstmCell(const Step& step, const Values& state) {
  const Value recurrent = step.Recur(state[0], 0, 4);
  const auto peeping_gate = [&](int gate, const Value& cell) {
    return step.Gate(gate, 0, [&](const Expr& row, const Expr& unit) {
      const Expr share = step.Share(recurrent, gate)(row, unit);
      if (!step.call.has_input(kPeepholes)) return share;
      const Expr weight = step.call.input(kPeepholes)({step.direction, step.Column(gate, unit)});
      return share + Widen(weight) * cell({row, unit});
    });
  };
  const Value input = peeping_gate(0, state[1]);
  const Value forget = Flag(step.call, "input_forget") ? Value() : peeping_gate(2, state[1]);
  const Value candidate = step.Gate(3, 1, step.Share(recurrent, 3));
  const Value cell = step.b.Map(step.shape, [&](const Indices& i) {
    return (forget.defined() ? forget(i) : 1.0 - input(i)) * state[1](i) + input(i) * candidate(i);
  });
  const Value output = peeping_gate(1, cell);
  const Value activated = step.activations[2](cell);
  return {step.b.Map(step.shape, [&](const Indices& i) { return output(i) * activated(i); }), cell};
}

struct Cell {
  int gates;
  int states;
  std::vector<std::string> activations;
  Values (*advance)(const Step&, const Values& state);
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
    const std::vector<Activation> all = ReadActivations(b_, call_, cell_.activations, directions_);
    std::vector<Values> runs;
    for (int d = 0; d < directions_; ++d) {
      const auto first = all.begin() + d * std::ssize(cell_.activations);
      runs.push_back(RunDirection(d, {first, first + std::ssize(cell_.activations)}));
    }
    const auto gather = [&](const Shape& shape, int axis, const auto& element) {
      return b_.Map(shape, [&](const Indices& i) {
        const Expr value = directions_ == 1 ? element(0, i)
                                            : Select(Eq(i[axis], 0), element(0, i), element(1, i));
        return Cast(call_.input(kX).dtype(), value);
      });
    };
    // Rows past the end of their sequence are zero, as is the last state of an empty one.
    const Shape all_steps = batch_first_ ? Shape{batch_, steps_, directions_, hidden_}
                                         : Shape{steps_, directions_, batch_, hidden_};
    Values results = {gather(all_steps, batch_first_ ? 2 : 1, [&](int d, const Indices& i) {
      const Expr &time = i[batch_first_ ? 1 : 0], &row = i[batch_first_ ? 0 : 2];
      return Select(IsActive(time, row), runs[d].back()({Time(d, time), row, i[3]}), 0.0);
    })};
    for (int k = 0; k < cell_.states; ++k) {
      results.push_back(gather(Arranged({directions_, batch_, hidden_}), batch_first_ ? 1 : 0,
                               [&](int d, const Indices& i) {
                                 const Expr row = Arranged(i)[1];
                                 return Select(IsActive(0, row), runs[d][k]({row, i[2]}), 0.0);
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

  // The time step of a trip, and also the trip of a time step.
  Expr Time(int direction, const Expr& trip) const {
    return direction == 1 || direction_ == "reverse" ? steps_ - 1 - trip : trip;
  }

  // The last state, then the hidden state after each trip.
  Values RunDirection(int direction, std::vector<Activation> activations) {
    const Value& x = call_.input(kX);
    Step step{b_, call_, direction, {batch_, hidden_}, std::move(activations)};
    step.projected = Step::Project(
        b_, call_, kW, direction, {steps_, batch_, hidden_ * cell_.gates}, 0,
        [&](const Indices& i, const Expr& k) { return Widen(x(Arranged({i[0], i[1], k}))); });
    Values initial;
    for (int k = 0; k < cell_.states; ++k) {
      initial.push_back(step.Map([&](const Expr& row, const Expr& unit) {
        if (!call_.has_input(kInitialState + k)) return Constant(ComputeType(x.dtype()), 0);
        return Widen(call_.input(kInitialState + k)(Arranged({direction, row, unit})));
      }));
    }
    return Repeat(b_, {.limit = steps_, .state = initial}, [&](const Expr& trip, const Values& state) {
      step.time = Time(direction, trip);
      Values next = cell_.advance(step, state);
      for (size_t k = 0; k < next.size() && lengths_.defined(); ++k) {
        next[k] = b_.Map(step.shape, [&](const Indices& i) {
          return Select(IsActive(step.time, i[0]), next[k](i), state[k](i));
        });
      }
      return Trip{.state = next, .rows = {next[0]}};
    });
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
