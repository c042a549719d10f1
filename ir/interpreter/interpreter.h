#ifndef WEFT_IR_INTERPRETER_INTERPRETER_H_
#define WEFT_IR_INTERPRETER_INTERPRETER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/interruption.h"
#include "base/tensor.h"
#include "ir/graph.h"
#include "ir/registry.h"

namespace weft {

struct InterpretOptions {
  std::optional<uint64_t> seed;
  bool assume_shapes = true;  // For the operators that are still to be expanded.
  StopConditions stop;
};

// Evaluates a valid function one element at a time: the reference for passes and back ends.
// Fails with kFailedPrecondition if the inputs break an assumption about shapes.
absl::StatusOr<std::vector<HostValue>> Interpret(const Function& function,
                                                 std::span<const HostValue> inputs,
                                                 const Registry& registry,
                                                 const InterpretOptions& options = {});

}  // namespace weft

#endif  // WEFT_IR_INTERPRETER_INTERPRETER_H_
