#include "passes/legalize.h"

#include "ir/interpreter/expand_operators.h"

namespace weft {

void Legalize(Function& function, const PassContext& context) {
  ExpandOperators(function, context.registry, context.assume_shapes);
}

}  // namespace weft
