#ifndef WEFT_IR_REGISTRY_H_
#define WEFT_IR_REGISTRY_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ir/value.h"

namespace weft {

class Builder;

// One use of an operator, as its definition sees it. Accessors fail with a
// clear message where an input or attribute is missing or of the wrong kind.
struct OperatorCall {
  std::vector<Value> inputs;
  Attributes attributes;
  int output_count = 1;

  bool has_input(int i) const { return i < std::ssize(inputs) && inputs[i].defined(); }
  const Value& input(int i) const;

  bool has(std::string_view name) const { return attributes.contains(name); }
  // T is an alternative of Attribute.
  template <typename T>
  const T& Get(std::string_view name) const;
  template <typename T>
  T Get(std::string_view name, T fallback) const {
    return has(name) ? Get<T>(name) : fallback;
  }
};

struct Operator {
  // The attributes that `define` understands. A call with any other is an
  // error.
  std::vector<std::string> attributes;
  // Emits primitives or calls other operators. It returns at least
  // `output_count` values.
  std::function<std::vector<Value>(Builder&, const OperatorCall&)> define;
};

using Registry = std::map<std::string, Operator, std::less<>>;

}  // namespace weft

#endif  // WEFT_IR_REGISTRY_H_
