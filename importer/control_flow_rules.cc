#include "importer/control_flow_rules.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "ops/control_flow.h"
#include "ops/definition.h"
#include "ops/host_values.h"
#include "ops/indexing.h"

namespace weft::importer {
namespace {

using ops::IndexLiteral;
using ops::Ints;
using ops::Trip;
using ops::Values;

const Subgraph& GraphOf(const OnnxNode& node, const std::string& name) {
  const auto entry = node.graphs.find(name);
  if (entry == node.graphs.end()) Fail("attribute '", name, "' is missing");
  return entry->second;
}

Values Joined(Values a, const Values& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Values Inputs(const OperatorCall& call, int64_t begin, int64_t end) {
  Values inputs;
  for (int64_t i = begin; i < end; ++i) inputs.push_back(call.input(static_cast<int>(i)));
  return inputs;
}

Value Position(const Expr& position) { return Value::Symbolic(DType::kI64, {}, {position}); }

// Splits the outputs of a body into its state and its rows.
Trip AsTrip(const Values& outputs, int64_t states) {
  if (std::ssize(outputs) < states) {
    Fail("its body has ", outputs.size(), " outputs, but needs at least ", states);
  }
  return {{outputs.begin(), outputs.begin() + states}, {outputs.begin() + states, outputs.end()}};
}

Values If(Builder& b, OnnxNode& node) {
  RequireOnly(node, {"then_branch", "else_branch"});
  const Subgraph& yes = GraphOf(node, "then_branch");
  const Subgraph& no = GraphOf(node, "else_branch");
  return ops::Branch(
      b, ops::ReadCondition(b, node.call.input(0)), Joined(yes.captures, no.captures),
      [&] { return yes.import({}, yes.captures); }, [&] { return no.import({}, no.captures); },
      node.possible_types);
}

// A scalar, or one element of the rank that the body declares for its input `i`.
Value AsDeclared(const Subgraph& body, size_t i, DType type, const Expr& element) {
  const bool is_declared = i < body.input_types.size() && body.input_types[i].has_value();
  return Value::Symbolic(type, Ints(is_declared ? body.input_types[i]->shape.size() : 0, 1),
                         {element});
}

// As in ONNX Runtime and ONNX's reference, the body's condition counts even if the node has none.
Values Loop(Builder& b, OnnxNode& node) {
  RequireOnly(node, {"body"});
  const OperatorCall& call = node.call;
  const Subgraph& body = GraphOf(node, "body");
  ops::Repetition loop{.state = Inputs(call, 2, std::ssize(call.inputs)),
                       .context = body.captures,
                       .possible = node.possible_types};
  for (size_t i = 1 + loop.state.size(); i < body.output_types.size(); ++i) {
    loop.declared_rows.push_back(body.output_types[i]);
  }
  if (call.has_input(0)) loop.limit = ops::ReadIndex(b, call.input(0), "the trip count");
  if (call.has_input(1)) loop.go = call.input(1);
  return ops::Repeat(b, loop, [&](const Expr& number, const Values& state) {
    const Values first = {AsDeclared(body, 0, DType::kI64, number),
                          AsDeclared(body, 1, DType::kBool, true)};
    Trip trip = AsTrip(body.import(Joined(first, state), body.captures), 1 + std::ssize(state));
    trip.go = trip.state[0];
    trip.state.erase(trip.state.begin());
    return trip;
  });
}

struct ScanInput {
  Value tensor;
  int axis = 0;
  bool is_reversed = false;
};

Expr CommonLength(Builder& b, const std::vector<ScanInput>& inputs) {
  Expr length = inputs[0].tensor.dim(inputs[0].axis);
  for (const ScanInput& input : inputs) {
    length = b.RequireEqual(length, input.tensor.dim(input.axis), "the lengths of the inputs");
  }
  return length;
}

// Runs `body` on the state and a slice of each input, `length` times.
Values ScanSlices(Builder& b, const Values& state, const std::vector<ScanInput>& inputs,
                  const Expr& length, Values context, int64_t states,
                  const std::function<Values(const Values&)>& body) {
  for (const ScanInput& input : inputs) context.push_back(input.tensor);
  return ops::Repeat(
      b, {.limit = length, .state = state, .context = context}, [&](const Expr& trip, Values now) {
        for (const ScanInput& input : inputs) {
          const Value position = Position(input.is_reversed ? length - 1 - trip : trip);
          now.push_back(
              b.Call("Gather", {input.tensor, position}, {{"axis", int64_t{input.axis}}}));
        }
        return AsTrip(body(now), states);
      });
}

// A list attribute with an entry for each of `count` inputs or outputs.
Ints PerValue(const OperatorCall& call, const std::string& name, size_t count) {
  Ints list = call.Get<Ints>(name, Ints(count));
  if (list.size() != count)
    Fail("attribute '", name, "' needs ", count, " entries, not ", list.size());
  return list;
}

// The number of states among the inputs from `first` on.
int64_t CountStates(const OperatorCall& call, int first) {
  const int64_t scanned = call.Get<int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(call.inputs) - first) {
    Fail("attribute 'num_scan_inputs' is out of range: ", scanned);
  }
  return std::ssize(call.inputs) - first - scanned;
}

// Moves the first axis of `rows` to `axis`.
Value ArrangeRows(Builder& b, Value rows, int64_t axis, bool is_reversed) {
  if (is_reversed) {
    rows = b.Call("Slice", {rows, IndexLiteral({-1}), IndexLiteral({-kMaxSymbolMagnitude}),
                            IndexLiteral({0}), IndexLiteral({-1})});
  }
  const int place = ops::NormalizeAxis(axis, rows.rank());
  Ints permutation;
  for (int k = 0; k < rows.rank(); ++k) permutation.push_back(k == place ? 0 : k + (k < place));
  return place == 0 ? rows : b.Call("Transpose", {rows}, {{"perm", permutation}});
}

Values Scan(Builder& b, OnnxNode& node) {
  RequireOnly(node, {"body", "num_scan_inputs", "scan_input_axes", "scan_input_directions",
                     "scan_output_axes", "scan_output_directions"});
  const OperatorCall& call = node.call;
  const Subgraph& body = GraphOf(node, "body");
  const int64_t states = CountStates(call, 0);
  const Values scanned = Inputs(call, states, std::ssize(call.inputs));
  Ints axes = PerValue(call, "scan_input_axes", scanned.size());
  Ints directions = PerValue(call, "scan_input_directions", scanned.size());
  std::vector<ScanInput> inputs;
  for (size_t i = 0; i < scanned.size(); ++i) {
    ops::RequireRankAtLeast(scanned[i], 1, "a scanned input");
    inputs.push_back(
        {scanned[i], ops::NormalizeAxis(axes[i], scanned[i].rank()), directions[i] != 0});
  }
  Values results =
      ScanSlices(b, Inputs(call, 0, states), inputs, CommonLength(b, inputs), body.captures, states,
                 [&](const Values& now) { return body.import(now, body.captures); });
  axes = PerValue(call, "scan_output_axes", results.size() - states);
  directions = PerValue(call, "scan_output_directions", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    results[states + i] = ArrangeRows(b, results[states + i], axes[i], directions[i] != 0);
  }
  return results;
}

// Scan's first version has a batch axis on everything, and optional lengths as its first input. It
// is a scan over the batch, with no state, of scans whose outputs are padded to one length.
Values BatchedScan(Builder& b, OnnxNode& node) {
  RequireOnly(node, {"body", "num_scan_inputs", "directions"});
  const OperatorCall& call = node.call;
  const Subgraph& body = GraphOf(node, "body");
  const int64_t states = CountStates(call, 1);
  const Ints directions = PerValue(call, "directions", call.inputs.size() - 1 - states);
  std::vector<ScanInput> batches;
  for (const Value& input : Inputs(call, 1, std::ssize(call.inputs))) batches.push_back({input});
  if (call.has_input(0)) batches.push_back({call.input(0)});
  return ScanSlices(
      b, {}, batches, CommonLength(b, batches), body.captures, 0, [&](const Values& row) {
        std::vector<ScanInput> inputs;
        for (size_t i = 0; i < directions.size(); ++i) {
          inputs.push_back({row[states + i], 0, directions[i] != 0});
        }
        const Expr longest = CommonLength(b, inputs);
        const Expr length = call.has_input(0) ? ops::ReadIndex(b, row.back(), "a length") : longest;
        b.Require((length >= 0) & (length <= longest), "the length {} is out of range", {length});
        Values results =
            ScanSlices(b, {row.begin(), row.begin() + states}, inputs, length, body.captures,
                       states, [&](const Values& now) { return body.import(now, body.captures); });
        for (size_t i = states; i < results.size() && call.has_input(0); ++i) {
          Shape pads(2 * results[i].shape().size(), 0);
          pads[results[i].rank()] = longest - results[i].dim(0);
          results[i] = b.Call("Pad", {results[i], IndexLiteral(pads)});
        }
        return results;
      });
}

Values SequenceMap(Builder& b, OnnxNode& node) {
  RequireOnly(node, {"body"});
  const Subgraph& body = GraphOf(node, "body");
  const Values inputs = Inputs(node.call, 0, std::ssize(node.call.inputs));
  const auto length_of = [&](const Value& sequence) {
    return ops::ReadIndex(b, b.Call("SequenceLength", {sequence}), "a length");
  };
  const Expr length = length_of(node.call.input(0));
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (inputs[i].type().is_sequence) {
      b.RequireEqual(length, length_of(inputs[i]), "the lengths of the sequences");
    }
  }
  const ops::Repetition loop{
      .limit = length, .context = Joined(inputs, body.captures), .stacks_rows = false};
  return ops::Repeat(b, loop, [&](const Expr& trip, const Values&) {
    Values elements;
    for (const Value& input : inputs) {
      elements.push_back(input.type().is_sequence ? b.Call("SequenceAt", {input, Position(trip)})
                                                  : input);
    }
    return Trip{.rows = body.import(elements, body.captures)};
  });
}

Values Optional(Builder& b, OnnxNode& node) {
  RequireOnly(node, {"type"});
  if (node.call.has_input(0)) return {b.Call("Optional", node.call.inputs)};
  if (node.types.empty()) Fail("it needs an input or attribute 'type'");
  Type type = node.types.at("type");
  type.is_optional = true;
  return {ops::CallBuiltin(b, "optional", {}, type)};
}

}  // namespace

std::vector<Rule> ControlFlowRules() {
  return {
      {"If", kEveryVersion, If},
      {"Loop", kEveryVersion, Loop},
      {"Optional", kEveryVersion, Optional},
      {"Scan", 9, BatchedScan},
      {"Scan", kEveryVersion, Scan},
      {"SequenceMap", kEveryVersion, SequenceMap},
  };
}

}  // namespace weft::importer
