#include "passes/hoist_weights.h"

#include <algorithm>
#include <utility>

#include "ir/axes.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

// Leaves room for padded panels and transformed filters, but not for a broadcast.
constexpr int64_t kMostGrowth = 16;
constexpr int64_t kAlwaysStoredElements = 1 << 16;

class Hoister {
 public:
  // Gathers the constant kernels of `region`, which leave it.
  void Extract(Region& region) {
    for (Node& node : region.nodes) {
      if (!IsConstant(node)) continue;
      // Weights go in as arguments, so that the function does not hold a copy of them.
      MapInputs(node, [&](const Value& input) { return input.is_literal() ? Pass(input) : input; });
      hoisted_.insert(node.outputs.begin(), node.outputs.end());
      prepare_.body.nodes.push_back(std::move(node));
      Discard(node);
    }
    Sweep(region);
    for (const Node& node : region.nodes)
      std::ranges::for_each(node.inputs, [&](auto& x) { Need(x); });
    for (const Value& result : region.results) Need(result);
  }

  void Evaluate(const PassContext& context) {
    const std::vector<Value> needed = prepare_.body.results;
    if (needed.empty()) return;
    const std::vector<Tensor> tensors =
        context.evaluate(std::move(prepare_), std::move(arguments_));
    for (size_t i = 0; i < needed.size(); ++i) constants_[needed[i]] = Value::Constant(tensors[i]);
  }

  void Substitute(Region& region) const {
    const auto replace = [&](const Value& value) {
      return value.defined() && constants_.contains(value) ? constants_.at(value) : value;
    };
    for (Node& node : region.nodes) MapInputs(node, replace);
    for (Value& result : region.results) result = replace(result);
  }

 private:
  bool IsConstant(const Node& node) const {
    if (node.kind != Node::Kind::kKernel) return false;
    int64_t budget = kAlwaysStoredElements;
    for (const Value& input : node.inputs) {
      if (input.constant() == nullptr && !hoisted_.contains(input)) return false;
      budget += kMostGrowth * Estimate(input.size());
    }
    for (const Value& output : node.outputs) {
      if (!StaticShape(output.shape())) return false;
      budget -= Estimate(output.size());
    }
    // A check must fail when its kernel runs, and only then.
    return budget >= 0 &&
           std::ranges::none_of(Subexpressions(ExprsOf(node.kernel)), [](const Expr& x) {
             return x.is(ExprKind::kSymbol) || x.is(ExprKind::kCheck);
           });
  }

  Value Pass(const Value& constant) {
    const auto [entry, is_new] = parameters_.try_emplace(constant, constant.type());
    if (is_new) {
      prepare_.parameter_names.push_back(std::to_string(arguments_.size()));
      prepare_.body.parameters.push_back(entry->second);
      arguments_.push_back(*constant.constant());
    }
    return entry->second;
  }

  void Need(const Value& value) {
    if (!value.defined() || !hoisted_.contains(value) || !constants_.try_emplace(value).second)
      return;
    prepare_.result_names.push_back(std::to_string(prepare_.body.results.size()));
    prepare_.body.results.push_back(value);
  }

  Function prepare_{.name = "prepare"};
  std::vector<Tensor> arguments_;
  absl::flat_hash_set<Value> hoisted_;
  absl::flat_hash_map<Value, Value> parameters_;
  absl::flat_hash_map<Value, Value> constants_;
};

}  // namespace

void HoistWeights(Function& function, const PassContext& context) {
  Hoister hoister;
  ForEachRegion(function.body, [&](Region& region) { hoister.Extract(region); });
  hoister.Evaluate(context);
  ForEachRegion(function.body, [&](Region& region) { hoister.Substitute(region); });
}

}  // namespace weft
