#ifndef WEFT_BASE_BUILTIN_SUPPORT_H_
#define WEFT_BASE_BUILTIN_SUPPORT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/builtins.h"
#include "base/error.h"
#include "base/tensor.h"

// What the files that define builtins share. The accessors fail on an argument of the wrong kind,
// which hand-written IR can supply.

namespace weft::builtins {

using Arguments = std::span<HostValue>;
using Results = std::vector<HostValue>;

struct Entry {
  std::string_view name;
  Builtin function;
};

std::span<const Entry> HostFunctionBuiltins();
std::span<const Entry> SequenceBuiltins();
std::span<const Entry> StringBuiltins();

template <typename T>
T& Argument(Arguments arguments, size_t i) {
  T* value = i < arguments.size() ? std::get_if<T>(&arguments[i]) : nullptr;
  if (value == nullptr) {
    Fail("input ", i, " must be a ", std::same_as<T, Tensor> ? "tensor" : "sequence");
  }
  return *value;
}

inline std::vector<int64_t> Integers(Arguments arguments, size_t i) {
  const Tensor& tensor = Argument<Tensor>(arguments, i);
  if (!IsInteger(tensor.dtype())) Fail("input ", i, " must hold integers, not ", tensor.dtype());
  std::vector<int64_t> values;
  for (int64_t k = 0; k < tensor.size(); ++k) values.push_back(tensor.Get(k).as_int());
  return values;
}

inline int64_t Integer(Arguments arguments, size_t i) {
  const std::vector<int64_t> values = Integers(arguments, i);
  if (values.size() != 1) Fail("input ", i, " must have one element, not ", values.size());
  return values[0];
}

inline DType ElementType(Arguments arguments, size_t i) {
  const std::optional<DType> type = DTypeFromOnnx(static_cast<int>(Integer(arguments, i)));
  if (!type) Fail("input ", i, " must be the number of an element type");
  return *type;
}

// Unlike a braced list, this does not copy a sequence.
inline Results Only(HostValue value) {
  Results results;
  results.push_back(std::move(value));
  return results;
}

}  // namespace weft::builtins

#endif  // WEFT_BASE_BUILTIN_SUPPORT_H_
