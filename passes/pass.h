#ifndef WEFT_PASSES_PASS_H_
#define WEFT_PASSES_PASS_H_

#include <functional>
#include <vector>

#include "base/tensor.h"
#include "ir/graph.h"
#include "ir/registry.h"
#include "ir/target.h"

namespace weft {

struct PassContext {
  const Registry& registry;
  TargetCosts costs;
  bool assume_shapes = true;
  bool exact_math = false;
  // Runs a function of kernels on the host.
  std::function<std::vector<Tensor>(Function function, std::vector<Tensor> arguments)> evaluate;
};

// Takes a valid function to a valid one with the same results. Throws Error.
using Pass = void (*)(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_PASS_H_
