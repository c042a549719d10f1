#ifndef WEFT_IR_ANALYSIS_SYMBOLS_H_
#define WEFT_IR_ANALYSIS_SYMBOLS_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/expr.h"
#include "ir/graph.h"
#include "ir/value.h"

// Where a function binds and uses its symbols. The lists may hold repeats.

namespace weft {

// Those in the type of `value`, and in its elements if it is a literal.
std::vector<Expr> SymbolsOf(const Value& value);

// Those that `node` needs, leaving out its regions and the types of its outputs. A kernel
// allocates its outputs, so it does need theirs.
std::vector<Expr> SymbolsReadBy(const Node& node);

// For each parameter or output that is the first to have a symbol as a whole dimension, those
// symbols. Only tensors bind: a sequence or an optional may hold nothing to take a size from.
absl::flat_hash_map<Value, std::vector<Expr>> FindBindingValues(const Function& function);

}  // namespace weft

#endif  // WEFT_IR_ANALYSIS_SYMBOLS_H_
