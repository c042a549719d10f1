#include "ir/graph.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/traverse.h"

namespace weft {

Node KernelNode(Kernel kernel, std::vector<std::string> locations) {
  Node node{
      .kind = Node::Kind::kKernel, .kernel = std::move(kernel), .locations = std::move(locations)};
  Refresh(node);
  return node;
}

void Refresh(Node& node) {
  node.inputs = InputsOf(node.kernel);
  node.outputs = OutputsOf(node.kernel);
}

void MapInputs(Node& node, const std::function<Value(const Value&)>& map) {
  absl::flat_hash_map<Value, Value> changes;
  for (Value& input : node.inputs) {
    if (!input.defined()) continue;
    Value replacement = map(input);
    if (replacement != input) changes.emplace(input, replacement);
    input = std::move(replacement);
  }
  if (node.kind != Node::Kind::kKernel || changes.empty()) return;
  Substitution loads;
  // Loads come operands first, so those inside an index are replaced before it is needed.
  for (const Expr& load : Collect(ExprsOf(node.kernel), ExprKind::kLoad)) {
    const auto change = changes.find(load.buffer());
    if (change == changes.end()) continue;
    std::vector<Expr> operands = load.operands();
    for (Expr& operand : operands) {
      if (operand.has_loads()) operand = Substitute(operand, loads);
    }
    loads.emplace_back(load, change->second({operands.begin() + 1, operands.end()}, operands[0]));
  }
  const ExprMapper replace = Substituter(loads);
  for (Stage& stage : node.kernel.stages) MapBody(stage, replace);
  Refresh(node);
}

void ForEachRegion(Region& region, const std::function<void(Region&)>& visit) {
  for (Node& node : region.nodes) {
    for (Region& inner : node.regions) ForEachRegion(inner, visit);
  }
  visit(region);
}

}  // namespace weft
