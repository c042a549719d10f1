#ifndef WEFT_IR_INTERPRETER_RUN_KERNEL_H_
#define WEFT_IR_INTERPRETER_RUN_KERNEL_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/tensor.h"
#include "ir/expr.h"
#include "ir/kernel.h"

namespace weft {

using SymbolValues = absl::flat_hash_map<std::string, int64_t>;

// These take expressions of symbols alone.
Scalar EvaluateOnHost(const Expr& expr, const SymbolValues& symbols);
std::vector<int64_t> EvaluateShape(const Shape& shape, const SymbolValues& symbols);

// Returns the tensors of OutputsOf(kernel). An unmasked access outside a buffer is an internal
// error.
std::vector<Tensor> RunKernel(const Kernel& kernel, const SymbolValues& symbols,
                              const std::function<Tensor(const Value&)>& input);

}  // namespace weft

#endif  // WEFT_IR_INTERPRETER_RUN_KERNEL_H_
