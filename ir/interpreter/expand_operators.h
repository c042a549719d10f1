#ifndef WEFT_IR_INTERPRETER_EXPAND_OPERATORS_H_
#define WEFT_IR_INTERPRETER_EXPAND_OPERATORS_H_

#include "ir/graph.h"
#include "ir/registry.h"

namespace weft {

// Replaces every operator by what its definition emits. Throws Error.
void ExpandOperators(Function& function, const Registry& registry, bool assume_shapes);

}  // namespace weft

#endif  // WEFT_IR_INTERPRETER_EXPAND_OPERATORS_H_
