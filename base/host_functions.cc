#include "base/host_functions.h"

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "base/builtin_support.h"
#include "base/error.h"

namespace weft {
namespace {

struct Table {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<HostFunction>> functions;
};

// Never destroyed, since a function may belong to an interpreter that is gone by then.
Table& TheTable() {
  static Table& table = *new Table;
  return table;
}

std::shared_ptr<HostFunction> Find(const std::string& name) {
  const std::lock_guard lock(TheTable().mutex);
  const auto found = TheTable().functions.find(name);
  if (found == TheTable().functions.end()) Fail("it is not registered in this process");
  return found->second;
}

void CheckResults(const std::vector<HostValue>& results, const std::vector<int64_t>& declared) {
  const size_t count = declared.size() / 2;
  if (results.size() != count) Fail("it gave ", results.size(), " results, not ", count);
  for (size_t i = 0; i < count; ++i) {
    const std::optional<DType> dtype = DTypeFromOnnx(static_cast<int>(declared[2 * i]));
    const int64_t rank = declared[2 * i + 1];
    if (!dtype || rank < 0) continue;
    const auto* tensor = std::get_if<Tensor>(&results[i]);
    if (tensor == nullptr || tensor->dtype() != dtype || tensor->rank() != rank) {
      Fail("result ", i, " must be ", *dtype, " of rank ", rank, ", but is ",
           tensor == nullptr ? "no tensor" : tensor->TypeString());
    }
    if (tensor->residence() != Residence::kHost) Fail("result ", i, " is on a GPU");
  }
}

std::vector<HostValue> CallHostFunction(std::span<HostValue> arguments, BuiltinState& /*state*/) {
  const Tensor& label = builtins::Argument<Tensor>(arguments, 0);
  if (label.dtype() != DType::kString || label.size() != 1) Fail("input 0 must be a name");
  const std::string& name = *label.data<std::string>();
  const std::vector<int64_t> declared = builtins::Integers(arguments, 1);
  return WithContext("host function '" + name + "'", [&] {
    std::vector<HostValue> results = (*Find(name))(arguments.subspan(2));
    CheckResults(results, declared);
    return results;
  });
}

// An identity that no pass can see through.
std::vector<HostValue> Opaque(std::span<HostValue> arguments, BuiltinState& /*state*/) {
  return {std::make_move_iterator(arguments.begin()), std::make_move_iterator(arguments.end())};
}

}  // namespace

void RegisterHostFunction(const std::string& name, HostFunction function) {
  auto entry = std::make_shared<HostFunction>(std::move(function));
  // The function that this replaces is destroyed outside the lock.
  const std::lock_guard lock(TheTable().mutex);
  TheTable().functions[name].swap(entry);
}

std::span<const builtins::Entry> builtins::HostFunctionBuiltins() {
  static constexpr Entry kEntries[] = {
      {kCallPure, CallHostFunction}, {kCallWithEffects, CallHostFunction}, {"opaque", Opaque}};
  return kEntries;
}

}  // namespace weft
