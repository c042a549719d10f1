#ifndef WEFT_BASE_BUILTINS_H_
#define WEFT_BASE_BUILTINS_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/tensor.h"

// The host functions behind kBuiltin nodes, which the interpreter and the VM share.

namespace weft {

// The mutable state of one loaded model, which concurrent calls share.
struct BuiltinState {
  std::optional<uint64_t> seed;  // Overrides the seeds in the model.
  std::atomic<uint64_t> draws = 0;
};

// Options arrive as constant arguments, never as attributes. A builtin may move from its
// arguments, and its results may share their elements, which it never changes. A caller that
// moves in a sequence at its last use therefore appends in constant time. Throws Error.
using Builtin = std::vector<HostValue> (*)(std::span<HostValue> arguments, BuiltinState& state);

// Fails if there is none of this name.
Builtin FindBuiltin(std::string_view name);

}  // namespace weft

#endif  // WEFT_BASE_BUILTINS_H_
