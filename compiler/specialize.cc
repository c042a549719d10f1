#include "compiler/specialize.h"

#include <algorithm>

#include "base/error.h"
#include "base/status.h"
#include "compiler/signature_of.h"

namespace weft {

bool IsOpen(const vm::Port& input) {
  return !input.shape && !input.is_sequence && !input.is_optional;
}

std::optional<vm::Signature> FindOpenSignature(const Session::ModelSource& source,
                                               ImportOptions options, const std::string& function) {
  options.inputs_only = true;
  const absl::StatusOr<Module> module = Catch([&] { return source(options); });
  if (!module.ok()) return std::nullopt;
  for (const Function& candidate : module->functions) {
    if (!function.empty() && candidate.name != function) continue;
    vm::Signature signature = SignatureOf(candidate);
    if (std::ranges::any_of(signature.inputs, IsOpen)) return signature;
  }
  return std::nullopt;
}

ImportOptions Specialize(ImportOptions options, const vm::Signature& open,
                         const std::map<std::string, HostValue>& inputs) {
  for (const vm::Port& port : open.inputs) {
    if (!IsOpen(port)) continue;
    const auto given = inputs.find(port.name);
    const auto* tensor = given == inputs.end() ? nullptr : std::get_if<Tensor>(&given->second);
    if (tensor == nullptr) Fail("input '", port.name, "' must be a tensor, but is missing");
    options.input_types[port.name] = {tensor->dtype(), Shape(tensor->rank())};
  }
  return options;
}

}  // namespace weft
