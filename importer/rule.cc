#include "importer/rule.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "importer/constant.h"
#include "importer/control_flow_rules.h"
#include "importer/upgrades.h"

namespace weft::importer {
namespace {

constexpr std::vector<Rule> (*kRuleSets[])() = {
    ConstantRules,     //
    ControlFlowRules,  //
    UpgradeRules,      //
};

using RuleTable = std::map<std::pair<std::string, int>, Rule>;

RuleTable MergeRules() {
  RuleTable table;
  for (const auto rule_set : kRuleSets) {
    for (const Rule& rule : rule_set()) {
      if (!table.try_emplace({rule.name, rule.before}, rule).second)
        InternalError("two rules import ", rule.name, " before opset ", rule.before);
    }
  }
  return table;
}

const Rule* FindRule(const std::string& name, int version) {
  static const RuleTable& table = *new RuleTable(MergeRules());
  const auto found = table.upper_bound({name, version});
  return found != table.end() && found->second.name == name ? &found->second : nullptr;
}

template <typename Map>
void RequireKeys(const OnnxNode& node, const Map& map, const std::vector<std::string>& allowed) {
  for (const auto& [name, value] : map) {
    if (std::ranges::count(allowed, name) == 0) Unsupported(node.name, " has no attribute ", name);
  }
}

}  // namespace

std::vector<Value> ImportNode(Builder& b, OnnxNode& node) {
  // A hint about working in place, which many operators once had.
  if (node.version < 6) node.call.attributes.erase("consumed_inputs");
  if (const Rule* rule = FindRule(node.name, node.version)) {
    node.version = rule->before;
    return rule->import(b, node);
  }
  RequireKeys(node, node.graphs, {});
  RequireKeys(node, node.types, {});
  return b.CallAll(node.name, node.call);
}

bool CanImport(const Registry& registry, const std::string& name, int version) {
  return registry.contains(name) || FindRule(name, version) != nullptr;
}

void RequireOnly(const OnnxNode& node, const std::vector<std::string>& attributes) {
  RequireKeys(node, node.call.attributes, attributes);
  RequireKeys(node, node.graphs, attributes);
  RequireKeys(node, node.types, attributes);
}

}  // namespace weft::importer
