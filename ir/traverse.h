#ifndef WEFT_IR_TRAVERSE_H_
#define WEFT_IR_TRAVERSE_H_

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "ir/expr.h"
#include "ir/value.h"

namespace weft {

using ExprMapper = std::function<Expr(const Expr&)>;
using Substitution = std::vector<std::pair<Expr, Expr>>;

// Every distinct subexpression, operands first. Includes the extents of axes,
// but not the shapes of loaded buffers.
std::vector<Expr> Subexpressions(std::span<const Expr> roots);
std::vector<Expr> Collect(std::span<const Expr> roots, ExprKind kind);
inline std::vector<Expr> Collect(const Expr& root, ExprKind kind) {
  return Collect({&root, 1}, kind);
}
bool Contains(const Expr& root, const Expr& part);

// A mapper that applies `rule` to each distinct node, after rebuilding it over
// its mapped operands. It remembers its results across calls.
ExprMapper BottomUp(ExprMapper rule);

// A mapper that makes all the replacements at once.
ExprMapper Substituter(const Substitution& replacements);
inline Expr Substitute(const Expr& root, const Substitution& replacements) {
  return Substituter(replacements)(root);
}

// `root`, loading and checking nothing unless `condition` holds.
Expr Guard(const Expr& root, const Expr& condition);

// The row-major offset that a kLoad reads.
inline Expr FlatOffset(const Expr& load) {
  return FlatOffset(load.buffer().shape(), load.indices());
}

}  // namespace weft

#endif  // WEFT_IR_TRAVERSE_H_
