#include "ir/host_call.h"

#include <utility>

#include "base/host_functions.h"

namespace weft {

Node HostCallNode(const std::string& name, bool is_pure, std::vector<Value> inputs,
                  std::vector<Value> outputs) {
  const Tensor label = Tensor::Uninitialized(DType::kString, {});
  *label.data<std::string>() = name;
  std::vector<int64_t> types;
  for (const Value& output : outputs) {
    types.push_back(static_cast<int64_t>(output.dtype()));
    types.push_back(output.type().is_tensor() ? output.rank() : -1);
  }
  const Tensor declared = Tensor::FromInts(DType::kI64, {std::ssize(outputs), 2}, types);
  inputs.insert(inputs.begin(), {Value::Constant(label), Value::Constant(declared)});
  return {.kind = Node::Kind::kBuiltin,
          .name = std::string(is_pure ? kCallPure : kCallWithEffects),
          .inputs = std::move(inputs),
          .outputs = std::move(outputs)};
}

}  // namespace weft
