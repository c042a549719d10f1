#ifndef WEFT_OPS_HOST_OPERATOR_H_
#define WEFT_OPS_HOST_OPERATOR_H_

#include <functional>
#include <string>
#include <vector>

#include "ir/registry.h"

namespace weft {

// An operator that a registered host function computes.
struct HostOperator {
  std::string function;
  // Their values follow the inputs as arguments, in this order: tensors of i64, f64 or strings, or
  // None for one that is absent.
  std::vector<std::string> attributes;
  // An undefined dimension is one that only the function finds out.
  std::function<std::vector<Type>(const OperatorCall& call)> result_types;
  bool is_pure = true;
};

// The entry for a Registry.
Operator DefineHostOperator(const HostOperator& host);

}  // namespace weft

#endif  // WEFT_OPS_HOST_OPERATOR_H_
