#include "ops/host_values.h"

#include <utility>

namespace weft::ops {

Values NewValues(Builder& b, std::vector<Type> types) {
  Values values;
  for (Type& type : types) {
    for (Expr& dim : type.shape) {
      if (type.is_tensor() && !dim.defined()) dim = b.NewSymbol();
    }
    values.emplace_back(std::move(type));
  }
  return values;
}

Values CallBuiltin(Builder& b, const std::string& name, Values inputs, std::vector<Type> types) {
  Values outputs = NewValues(b, std::move(types));
  b.Append({.kind = Node::Kind::kBuiltin,
            .name = name,
            .inputs = std::move(inputs),
            .outputs = outputs});
  return outputs;
}

Value CallBuiltin(Builder& b, const std::string& name, Values inputs, const Type& type) {
  return CallBuiltin(b, name, std::move(inputs), std::vector{type})[0];
}

Value IntLiteral(int64_t value) {
  return Value::Constant(Tensor::FromInts(DType::kI64, {}, {value}));
}

Type JoinTypes(const Type& a, const Type& b) {
  if (a.dtype != b.dtype || a.is_sequence != b.is_sequence) {
    Fail("a value cannot be both ", a.ToString(), " and ", b.ToString());
  }
  Type joined{a.dtype, {}, a.is_sequence, a.is_optional || b.is_optional, a.has_rank || b.has_rank};
  if (a.has_rank && b.has_rank && a.shape.size() != b.shape.size()) {
    joined.has_rank = false;
    joined.is_optional |= !joined.is_sequence;
    return joined;
  }
  joined.shape.resize((a.has_rank ? a : b).shape.size());
  for (size_t i = 0; a.has_rank && b.has_rank && i < a.shape.size(); ++i) {
    if (a.shape[i] == b.shape[i]) joined.shape[i] = a.shape[i];
  }
  return joined;
}

}  // namespace weft::ops
