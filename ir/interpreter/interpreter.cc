#include "ir/interpreter/interpreter.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "base/builtins.h"
#include "base/error.h"
#include "base/message.h"
#include "base/status.h"
#include "ir/interpreter/expand_operators.h"
#include "ir/interpreter/run_kernel.h"

namespace weft {
namespace {

std::string Describe(const HostValue& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return tensor->TypeString();
  return std::holds_alternative<None>(value) ? "an empty optional" : "a sequence";
}

// Whether `value` agrees with all of `type` that does not depend on symbols.
bool FitsStatically(const HostValue& value, const Type& type) {
  const auto fits = [&](const Tensor& tensor) {
    return tensor.dtype() == type.dtype &&
           (!type.has_rank ||
            std::ranges::equal(tensor.shape(), type.shape, [](int64_t actual, const Expr& dim) {
              return !dim.defined() || dim.AsInt().value_or(actual) == actual;
            }));
  };
  if (const auto* tensor = std::get_if<Tensor>(&value)) return !type.is_sequence && fits(*tensor);
  if (const auto* sequence = std::get_if<Sequence>(&value)) {
    return type.is_sequence && std::ranges::all_of(sequence->elements, fits);
  }
  return type.is_optional;
}

// One run of a region. It starts from a copy of the enclosing symbols, so that what it binds, each
// trip of a loop binds anew.
class Frame {
 public:
  Frame(SymbolValues symbols, BuiltinState& state, const StopConditions& stop)
      : symbols_(std::move(symbols)), state_(state), stop_(stop) {}

  std::vector<HostValue> Call(const Function& function, std::span<const HostValue> inputs) {
    const std::vector<Value>& parameters = function.body.parameters;
    if (inputs.size() != parameters.size()) {
      Fail(function.name, " takes ", parameters.size(), " inputs, not ", inputs.size());
    }
    const auto refuse = [&](Error::Kind kind, size_t i) {
      const bool named = i < function.parameter_names.size();
      FailAs(kind, "input '", named ? function.parameter_names[i] : absl::StrCat(i), "' must be ",
             parameters[i].type().ToString(), ", not ", Describe(inputs[i]));
    };
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!FitsStatically(inputs[i], parameters[i].type())) refuse(Error::Kind::kInvalid, i);
      Define(parameters[i], inputs[i]);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!HasItsShape(parameters[i])) refuse(Error::Kind::kBrokenAssumption, i);
    }
    return RunNodes(function.body);
  }

 private:
  std::vector<HostValue> RunRegion(const Region& region, std::vector<HostValue> arguments) const {
    stop_.Check();
    Frame frame(symbols_, state_, stop_);
    frame.DefineAll(region.parameters, std::move(arguments));
    return frame.RunNodes(region);
  }

  std::vector<HostValue> RunNodes(const Region& region) {
    for (const Node& node : region.nodes) {
      for (const Value& input : node.inputs) {
        if (input.defined()) ++uses_left_[input];
      }
    }
    for (const Value& result : region.results) ++uses_left_[result];
    for (const Node& node : region.nodes) {
      stop_.Check();
      // The nodes inside a region have places of their own.
      WithContext(node.regions.empty() ? absl::StrJoin(node.locations, ", ") : "",
                  [&] { DefineAll(node.outputs, Run(node, TakeAll(node.inputs))); });
    }
    return TakeAll(region.results);
  }

  std::vector<HostValue> Run(const Node& node, std::vector<HostValue> inputs) {
    switch (node.kind) {
      case Node::Kind::kKernel: {
        const std::vector<Tensor> outputs = RunKernel(node.kernel, symbols_, [&](const Value& v) {
          return std::get<Tensor>(
              inputs.at(std::ranges::find(node.inputs, v) - node.inputs.begin()));
        });
        return {outputs.begin(), outputs.end()};
      }
      case Node::Kind::kRequire:
      case Node::Kind::kAssume:
        if (Int(node.exprs[0]) != 0) return {};
        FailAs(node.kind == Node::Kind::kRequire ? Error::Kind::kInvalid
                                                 : Error::Kind::kBrokenAssumption,
               FillMessage(node.name,
                           EvaluateShape({node.exprs.begin() + 1, node.exprs.end()}, symbols_)));
      case Node::Kind::kBind:
        for (int i = 0; i < std::ssize(node.exprs); ++i) {
          symbols_[node.exprs[i].name()] = std::clamp(std::get<Tensor>(inputs[0]).Get(i).as_int(),
                                                      -kMaxSymbolMagnitude, kMaxSymbolMagnitude);
        }
        return {};
      case Node::Kind::kIf:
        return RunRegion(node.regions[Int(node.exprs[0]) != 0 ? 0 : 1], std::move(inputs));
      case Node::Kind::kLoop: {
        const std::vector<HostValue> captures(inputs.begin() + std::ssize(node.outputs),
                                              inputs.end());
        inputs.resize(node.outputs.size());
        while (std::get<Tensor>(inputs[0]).Get(0).as_int() != 0) {
          inputs.insert(inputs.end(), captures.begin(), captures.end());
          inputs = RunRegion(node.regions[0], std::move(inputs));
        }
        return inputs;
      }
      case Node::Kind::kBuiltin:
        return FindBuiltin(node.name)(inputs, state_);
      case Node::Kind::kOperator:
        break;
    }
    InternalError("operator ", node.name, " was not expanded");
  }

  int64_t Int(const Expr& expr) const { return EvaluateOnHost(expr, symbols_).as_int(); }

  void Define(const Value& value, HostValue contents) {
    if (value.type().is_tensor()) {
      for (int axis = 0; axis < value.rank(); ++axis) {
        if (value.dim(axis).is(ExprKind::kSymbol)) {
          symbols_.try_emplace(value.dim(axis).name(), std::get<Tensor>(contents).shape()[axis]);
        }
      }
    }
    values_[value] = std::move(contents);
  }

  bool HasItsShape(const Value& value) const {
    return !value.type().is_tensor() ||
           std::get<Tensor>(values_.at(value)).shape() == EvaluateShape(value.shape(), symbols_);
  }

  void DefineAll(const std::vector<Value>& values, std::vector<HostValue> contents) {
    // A node need not take all the results of a builtin.
    if (values.size() > contents.size()) {
      InternalError(contents.size(), " values arrive where ", values.size(), " are declared");
    }
    const auto refuse = [](const Value& value, const HostValue& actual) {
      InternalError("a value of type ", value.type().ToString(), " turns out to be ",
                    Describe(actual));
    };
    for (size_t i = 0; i < values.size(); ++i) {
      // Looking into a sequence at every step would make building one quadratic.
      if (!values[i].type().is_sequence && !FitsStatically(contents[i], values[i].type())) {
        refuse(values[i], contents[i]);
      }
      Define(values[i], std::move(contents[i]));
    }
    for (const Value& value : values) {
      if (!HasItsShape(value)) refuse(value, values_.at(value));
    }
  }

  // Moves a value out at its last use.
  HostValue Take(const Value& value) {
    if (!value.defined()) return None{};
    if (value.constant() != nullptr) return *value.constant();
    if (const std::vector<Expr>* elements = value.symbolic()) {
      Tensor tensor = Tensor::Uninitialized(value.dtype(), EvaluateShape(value.shape(), symbols_));
      for (int i = 0; i < tensor.size(); ++i) {
        tensor.Set(i, EvaluateOnHost((*elements)[i], symbols_));
      }
      return tensor;
    }
    const auto entry = values_.find(value);
    if (entry == values_.end()) InternalError("a value is used before it is defined");
    if (--uses_left_[value] > 0) return entry->second;
    return std::move(values_.extract(entry).mapped());
  }

  std::vector<HostValue> TakeAll(const std::vector<Value>& values) {
    std::vector<HostValue> contents;
    for (const Value& value : values) contents.push_back(Take(value));
    return contents;
  }

  SymbolValues symbols_;
  BuiltinState& state_;
  const StopConditions& stop_;
  absl::flat_hash_map<Value, HostValue> values_;
  absl::flat_hash_map<Value, int> uses_left_;
};

}  // namespace

absl::StatusOr<std::vector<HostValue>> Interpret(const Function& function,
                                                 std::span<const HostValue> inputs,
                                                 const Registry& registry,
                                                 const InterpretOptions& options) {
  return Catch([&] {
    Function expanded = function;
    ExpandOperators(expanded, registry, options.assume_shapes);
    BuiltinState state{.seed = options.seed};
    return Frame({}, state, options.stop).Call(expanded, inputs);
  });
}

}  // namespace weft
