#include "base/builtins.h"

#include <algorithm>
#include <random>

#include "base/builtin_support.h"
#include "base/error.h"
#include "base/host_functions.h"

namespace weft {
namespace {

// ([seed]) -> u64[2]: a key, and a number that no other call on this model gets.
std::vector<HostValue> NextRandomKey(std::span<HostValue> arguments, BuiltinState& state) {
  static const uint64_t kEntropy = uint64_t{std::random_device()()} << 32 | std::random_device()();
  const uint64_t key = state.seed.value_or(
      arguments.empty() ? kEntropy : std::get<Tensor>(arguments[0]).Get(0).bits());
  return {Tensor::FromInts(DType::kU64, {2},
                           {static_cast<int64_t>(key), static_cast<int64_t>(state.draws++)})};
}

}  // namespace

Builtin FindBuiltin(std::string_view name) {
  if (name == "next_random_key") return NextRandomKey;
  for (const auto entries : {builtins::SequenceBuiltins(), builtins::StringBuiltins(),
                             builtins::HostFunctionBuiltins()}) {
    const auto entry = std::ranges::find(entries, name, &builtins::Entry::name);
    if (entry != entries.end()) return entry->function;
  }
  Fail("there is no builtin named ", name);
}

}  // namespace weft
