#include "passes/eliminate_dead_code.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/host_functions.h"
#include "ir/analysis/symbols.h"
#include "ir/traverse.h"

namespace weft {
namespace {

template <typename T>
void KeepOnly(std::vector<T>& items, const std::vector<bool>& keep) {
  std::vector<T> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (keep[i]) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
}

// Walks backwards, so that all the users of a value or symbol come before its definition.
class Eliminator {
 public:
  explicit Eliminator(const Function& function) : bindings_(FindBindingValues(function)) {}

  void Prune(Region& region) {
    for (const Value& result : region.results) Use(result);
    std::vector<bool> keep(region.nodes.size());
    for (size_t i = keep.size(); i-- > 0;) {
      Node& node = region.nodes[i];
      keep[i] = Prune(node);
      if (!keep[i]) continue;
      for (const Value& input : node.inputs) {
        if (input.defined()) values_.insert(input);
      }
      UseSymbols(SymbolsReadBy(node));
      for (const Value& output : node.outputs) UseSymbols(SymbolsOf(output));
    }
    KeepOnly(region.nodes, keep);
  }

 private:
  void UseSymbols(const std::vector<Expr>& symbols) {
    symbols_.insert(symbols.begin(), symbols.end());
  }

  void Use(const Value& value) {
    values_.insert(value);
    UseSymbols(SymbolsOf(value));
  }

  bool AnyIsUsed(const std::vector<Expr>& symbols) const {
    return std::ranges::any_of(symbols, [&](const Expr& s) { return symbols_.contains(s); });
  }

  bool IsUsed(const Value& value) const {
    const auto binding = bindings_.find(value);
    return values_.contains(value) || (binding != bindings_.end() && AnyIsUsed(binding->second));
  }

  bool AnyIsUsed(const std::vector<Value>& values) const {
    return std::ranges::any_of(values, [&](const Value& value) { return IsUsed(value); });
  }

  static bool HasEffects(const Node& node) {
    return node.kind == Node::Kind::kRequire || node.kind == Node::Kind::kAssume ||
           (node.kind == Node::Kind::kBuiltin && node.name == kCallWithEffects) ||
           std::ranges::any_of(node.regions, [](const Region& region) {
             return std::ranges::any_of(region.nodes, HasEffects);
           });
  }

  // Returns whether anything of `node` is left.
  bool Prune(Node& node) {
    if (node.kind == Node::Kind::kBind) return AnyIsUsed(node.exprs);
    if (!AnyIsUsed(node.outputs) && !HasEffects(node)) return false;
    if (node.kind == Node::Kind::kKernel) PruneKernel(node);
    if (node.kind == Node::Kind::kIf) PruneOutputs(node);
    if (!node.regions.empty()) PruneRegions(node);
    return true;
  }

  void PruneKernel(Node& node) {
    std::vector<Stage>& stages = node.kernel.stages;
    if (stages.size() == 1 && node.outputs.size() == 1) return;
    // A stage may also feed those before it, in the next step.
    if (node.kernel.step.defined()) {
      for (const Expr& load : Collect(ExprsOf(node.kernel), ExprKind::kLoad)) {
        if (std::ranges::count(node.inputs, load.buffer()) == 0) values_.insert(load.buffer());
      }
    }
    std::vector<bool> keep(stages.size());
    for (size_t i = keep.size(); i-- > 0;) {
      keep[i] = AnyIsUsed(WrittenBy(stages[i]));
      if (!keep[i]) continue;
      const std::vector<Expr> loads = LoadsOf(stages[i]);
      std::erase_if(stages[i].stores, [&](const Store& store) {
        return !IsUsed(store.buffer) &&
               std::ranges::find(loads, store.buffer, &Expr::buffer) == loads.end();
      });
      for (const Expr& load : LoadsOf(stages[i])) values_.insert(load.buffer());
      // A program cannot lose single stores, so all its buffers stay.
      for (const Value& buffer : WrittenBy(stages[i])) values_.insert(buffer);
    }
    KeepOnly(stages, keep);
    std::erase_if(node.kernel.scratch, [&](const Value& buffer) { return !IsUsed(buffer); });
    Refresh(node);
  }

  void PruneOutputs(Node& node) {
    std::vector<bool> keep(node.outputs.size());
    for (size_t i = keep.size(); i-- > 0;) {
      keep[i] = IsUsed(node.outputs[i]);
      if (keep[i]) UseSymbols(SymbolsOf(node.outputs[i]));
    }
    KeepOnly(node.outputs, keep);
    for (Region& region : node.regions) KeepOnly(region.results, keep);
  }

  void PruneRegions(Node& node) {
    const size_t carried = node.kind == Node::Kind::kLoop ? node.outputs.size() : 0;
    for (Region& region : node.regions) Prune(region);
    std::vector<bool> keep(node.inputs.size());
    for (size_t i = keep.size(); i-- > 0;) {
      keep[i] =
          i < carried ||
          std::ranges::any_of(
              node.regions, [&](const Region& region) { return IsUsed(region.parameters[i]); });
      if (!keep[i]) continue;
      for (const Region& region : node.regions) UseSymbols(SymbolsOf(region.parameters[i]));
    }
    KeepOnly(node.inputs, keep);
    for (Region& region : node.regions) KeepOnly(region.parameters, keep);
  }

  const absl::flat_hash_map<Value, std::vector<Expr>> bindings_;
  absl::flat_hash_set<Value> values_;
  absl::flat_hash_set<Expr> symbols_;
};

}  // namespace

void EliminateDeadCode(Function& function, const PassContext& /*context*/) {
  Eliminator(function).Prune(function.body);
}

}  // namespace weft
