#include "ir/analysis/symbols.h"

#include "absl/container/flat_hash_set.h"
#include "ir/kernel.h"
#include "ir/traverse.h"

namespace weft {
namespace {

void AddExprs(const Value& value, std::vector<Expr>& exprs) {
  if (!value.defined()) return;
  for (const Expr& dim : value.shape()) {
    if (dim.defined() && !dim.is(ExprKind::kConstant)) exprs.push_back(dim);
  }
  if (const std::vector<Expr>* elements = value.symbolic()) {
    exprs.insert(exprs.end(), elements->begin(), elements->end());
  }
}

void FindBindings(const Region& region, absl::flat_hash_set<Expr> bound,
                  absl::flat_hash_map<Value, std::vector<Expr>>& bindings) {
  const auto define = [&](const std::vector<Value>& values) {
    for (const Value& value : values) {
      if (!value.defined() || !value.type().is_tensor()) continue;
      for (const Expr& dim : value.shape()) {
        if (dim.defined() && dim.is(ExprKind::kSymbol) && bound.insert(dim).second) {
          bindings[value].push_back(dim);
        }
      }
    }
  };
  define(region.parameters);
  for (const Node& node : region.nodes) {
    for (const Region& inner : node.regions) FindBindings(inner, bound, bindings);
    if (node.kind == Node::Kind::kBind) bound.insert(node.exprs.begin(), node.exprs.end());
    if (node.kind != Node::Kind::kOperator && node.kind != Node::Kind::kKernel) {
      define(node.outputs);
    }
  }
}

}  // namespace

std::vector<Expr> SymbolsOf(const Value& value) {
  std::vector<Expr> exprs;
  AddExprs(value, exprs);
  return Collect(exprs, ExprKind::kSymbol);
}

std::vector<Expr> SymbolsReadBy(const Node& node) {
  std::vector<Expr> exprs;
  const auto add = [&](const std::vector<Value>& values) {
    for (const Value& value : values) AddExprs(value, exprs);
  };
  if (node.kind == Node::Kind::kKernel) {
    exprs = ExprsOf(node.kernel);
    add(node.outputs);
    add(node.kernel.scratch);
    for (const Stage& stage : node.kernel.stages) add(stage.temporaries);
  } else if (node.kind != Node::Kind::kBind) {
    exprs = node.exprs;
  }
  add(node.inputs);
  return Collect(exprs, ExprKind::kSymbol);
}

absl::flat_hash_map<Value, std::vector<Expr>> FindBindingValues(const Function& function) {
  absl::flat_hash_map<Value, std::vector<Expr>> bindings;
  FindBindings(function.body, {}, bindings);
  return bindings;
}

}  // namespace weft
