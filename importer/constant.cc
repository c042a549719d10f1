#include "importer/constant.h"

#include <algorithm>

#include "base/error.h"

namespace weft::importer {
namespace {

Tensor FromStrings(std::vector<int64_t> shape, const std::vector<std::string>& strings) {
  Tensor tensor = Tensor::Uninitialized(DType::kString, std::move(shape));
  std::ranges::copy(strings, tensor.data<std::string>());
  return tensor;
}

struct ToTensor {
  Tensor operator()(const Tensor& x) const { return x; }
  Tensor operator()(int64_t x) const { return Tensor::FromInts(DType::kI64, {}, {x}); }
  Tensor operator()(double x) const { return Tensor::FromDoubles(DType::kF32, {}, {x}); }
  Tensor operator()(const std::string& x) const { return FromStrings({}, {x}); }
  Tensor operator()(const std::vector<int64_t>& x) const {
    return Tensor::FromInts(DType::kI64, {std::ssize(x)}, x);
  }
  Tensor operator()(const std::vector<double>& x) const {
    return Tensor::FromDoubles(DType::kF32, {std::ssize(x)}, x);
  }
  Tensor operator()(const std::vector<std::string>& x) const {
    return FromStrings({std::ssize(x)}, x);
  }
};

std::vector<Value> ImportConstant(Builder&, OnnxNode& node) {
  RequireOnly(node, {"sparse_value", "value", "value_float", "value_floats", "value_int",
                     "value_ints", "value_string", "value_strings"});
  if (node.call.attributes.size() != 1)
    Fail("expected one value, not ", node.call.attributes.size());
  return {AttributeLiteral(node.call.attributes.begin()->second)};
}

}  // namespace

Value AttributeLiteral(const Attribute& attribute) {
  return Value::Constant(std::visit(ToTensor(), attribute));
}

std::vector<Rule> ConstantRules() { return {{"Constant", kEveryVersion, ImportConstant}}; }

}  // namespace weft::importer
