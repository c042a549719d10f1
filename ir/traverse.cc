#include "ir/traverse.h"

#include <algorithm>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/expr_node.h"

namespace weft {
namespace {

using Memo = absl::flat_hash_map<Expr, Expr>;

void Visit(const Expr& x, absl::flat_hash_set<Expr>& seen, std::vector<Expr>& order) {
  if (!seen.insert(x).second) return;
  for (const Expr& operand : x.operands()) Visit(operand, seen, order);
  order.push_back(x);
}

Expr Rebuild(const Expr& x, const ExprMapper& rule, Memo& memo) {
  if (const auto found = memo.find(x); found != memo.end()) return found->second;
  std::vector<Expr> operands;
  operands.reserve(x.operands().size());
  for (const Expr& operand : x.operands()) operands.push_back(Rebuild(operand, rule, memo));
  Expr result = x.WithOperands(std::move(operands));
  // A node that simplified into one of its operands has had its turn.
  const bool is_done = result != x && std::ranges::any_of(x.operands(), [&](const Expr& operand) {
                         return memo.at(operand) == result;
                       });
  if (rule && !is_done) result = rule(result);
  memo.emplace(x, result);
  return result;
}

ExprMapper Rebuilder(ExprMapper rule, Memo known) {
  return [rule = std::move(rule), memo = std::make_shared<Memo>(std::move(known))](const Expr& x) {
    return x.defined() ? Rebuild(x, rule, *memo) : x;
  };
}

// Only a taller expression can hold `part`, which prunes most of the search.
bool Search(const Expr& x, const Expr& part, absl::flat_hash_set<Expr>& seen) {
  if (x.node().height <= part.node().height) return x == part;
  if (part.has_vars() && !x.has_vars()) return false;
  if (x.node().height > 3 && !seen.insert(x).second) return false;
  return std::ranges::any_of(x.operands(),
                             [&](const Expr& operand) { return Search(operand, part, seen); });
}

}  // namespace

std::vector<Expr> Subexpressions(std::span<const Expr> roots) {
  absl::flat_hash_set<Expr> seen;
  std::vector<Expr> order;
  for (const Expr& root : roots) {
    if (root.defined()) Visit(root, seen, order);
  }
  return order;
}

std::vector<Expr> Collect(std::span<const Expr> roots, ExprKind kind) {
  std::vector<Expr> found = Subexpressions(roots);
  std::erase_if(found, [&](const Expr& x) { return !x.is(kind); });
  return found;
}

bool Contains(const Expr& root, const Expr& part) {
  absl::flat_hash_set<Expr> seen;
  return Search(root, part, seen);
}

ExprMapper BottomUp(ExprMapper rule) { return Rebuilder(std::move(rule), {}); }

ExprMapper Substituter(const Substitution& replacements) {
  Memo known;
  for (const auto& [from, to] : replacements) {
    // Lists of axes hold a constant for each extent of 1.
    if (!from.is(ExprKind::kConstant)) known.emplace(from, to);
  }
  return Rebuilder(nullptr, std::move(known));
}

Expr Guard(const Expr& root, const Expr& condition) {
  if (Proves(condition) || !root.has_loads()) return root;
  return BottomUp([&](const Expr& x) {
    if (x.is(ExprKind::kLoad)) return x.buffer()(x.indices(), x.mask() & condition);
    if (x.is(ExprKind::kCheck)) return Check(x.operand(0) | !condition, x.operand(1), x.name());
    return x;
  })(root);
}

}  // namespace weft
