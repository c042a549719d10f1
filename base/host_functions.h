#ifndef WEFT_BASE_HOST_FUNCTIONS_H_
#define WEFT_BASE_HOST_FUNCTIONS_H_

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace weft {

// It may run on several threads at once. Its arguments last only for the call, and it must not
// change their elements. It fails by throwing.
using HostFunction = std::function<std::vector<HostValue>(std::span<const HostValue> arguments)>;

// Makes `function` known to every model in this process, in place of any other of that name. An
// executable holds only the name, and looks it up at each call.
void RegisterHostFunction(const std::string& name, HostFunction function);

// The builtins that call one. They take its name, then an i64[results, 2] with the element type and
// rank of each result (-1 unless it is a tensor), then its arguments.
inline constexpr std::string_view kCallPure = "call_pure";
inline constexpr std::string_view kCallWithEffects = "call_with_effects";

}  // namespace weft

#endif  // WEFT_BASE_HOST_FUNCTIONS_H_
