#include "ops/host_operator.h"

#include <algorithm>
#include <variant>

#include "ir/builder.h"
#include "ir/host_call.h"
#include "ops/host_values.h"

namespace weft {
namespace {

struct AsTensor {
  using Extents = std::vector<int64_t>;

  static Tensor Of(const Extents& shape, const std::vector<int64_t>& values) {
    return Tensor::FromInts(DType::kI64, shape, values);
  }
  static Tensor Of(const Extents& shape, const std::vector<double>& values) {
    return Tensor::FromDoubles(DType::kF64, shape, values);
  }
  static Tensor Of(const Extents& shape, const std::vector<std::string>& values) {
    Tensor tensor = Tensor::Uninitialized(DType::kString, shape);
    std::ranges::copy(values, tensor.data<std::string>());
    return tensor;
  }

  Tensor operator()(const Tensor& tensor) const { return tensor; }
  template <typename T>
  Tensor operator()(const std::vector<T>& list) const {
    return Of({std::ssize(list)}, list);
  }
  template <typename T>
  Tensor operator()(const T& scalar) const {
    return Of({}, std::vector<T>{scalar});
  }
};

}  // namespace

Operator DefineHostOperator(const HostOperator& host) {
  return {host.attributes, [host](Builder& b, const OperatorCall& call) {
            std::vector<Value> arguments = call.inputs;
            for (const std::string& name : host.attributes) {
              arguments.push_back(
                  call.has(name) ? Value::Constant(std::visit(AsTensor(), call.attributes.at(name)))
                                 : Value());
            }
            std::vector<Value> outputs = ops::NewValues(b, host.result_types(call));
            b.Append(HostCallNode(host.function, host.is_pure, arguments, outputs));
            return outputs;
          }};
}

}  // namespace weft
