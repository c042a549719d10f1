#include "ir/registry.h"

#include "base/error.h"

namespace weft {

const Value& OperatorCall::input(int i) const {
  if (!has_input(i)) Fail("input ", i, " is missing");
  return inputs[i];
}

template <typename T>
const T& OperatorCall::Get(std::string_view name) const {
  static constexpr std::string_view kKinds[] = {
      "an integer",       "a float",           "a string", "a list of integers",
      "a list of floats", "a list of strings", "a tensor"};
  const auto found = attributes.find(name);
  if (found == attributes.end()) Fail("attribute ", name, " is missing");
  if (const T* value = std::get_if<T>(&found->second)) return *value;
  Fail("attribute ", name, " must be ", kKinds[Attribute(T()).index()], ", not ",
       kKinds[found->second.index()]);
}

template const int64_t& OperatorCall::Get(std::string_view) const;
template const double& OperatorCall::Get(std::string_view) const;
template const std::string& OperatorCall::Get(std::string_view) const;
template const std::vector<int64_t>& OperatorCall::Get(std::string_view) const;
template const std::vector<double>& OperatorCall::Get(std::string_view) const;
template const std::vector<std::string>& OperatorCall::Get(std::string_view) const;
template const Tensor& OperatorCall::Get(std::string_view) const;

}  // namespace weft
