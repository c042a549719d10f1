#ifndef WEFT_IR_INDEX_RULES_H_
#define WEFT_IR_INDEX_RULES_H_

#include <vector>

#include "ir/expr.h"

namespace weft {

// Apply, for operands of type index that are not all constants.
Expr ApplyToIndices(ExprKind kind, const std::vector<Expr>& operands);

}  // namespace weft

#endif  // WEFT_IR_INDEX_RULES_H_
