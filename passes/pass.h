#ifndef WEFT_PASSES_PASS_H_
#define WEFT_PASSES_PASS_H_

#include "ir/graph.h"
#include "ir/registry.h"
#include "ir/target.h"

namespace weft {

struct PassContext {
  const Registry &registry;
  TargetCosts costs;
  bool assume_shapes = true;
};

// Takes a valid function to a valid one with the same results. Throws Error.
using Pass = void (*)(Function &function, const PassContext &context);

} // namespace weft

#endif // WEFT_PASSES_PASS_H_
