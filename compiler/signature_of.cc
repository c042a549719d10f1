#include "compiler/signature_of.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace weft {
namespace {

vm::Port::Dimension ToDimension(const Expr& size) {
  if (!size.defined()) return {};
  if (const auto fixed = size.AsInt()) return {.size = *fixed};
  return {.name = size.is(ExprKind::kSymbol) ? size.name() : ""};
}

std::vector<vm::Port> ToPorts(const std::vector<Value>& values,
                              const std::vector<std::string>& names) {
  std::vector<vm::Port> ports;
  for (size_t i = 0; i < values.size(); ++i) {
    const Type& type = values[i].type();
    vm::Port& port =
        ports.emplace_back(vm::Port{.name = i < names.size() ? names[i] : absl::StrCat(i),
                                    .dtype = type.dtype,
                                    .is_sequence = type.is_sequence,
                                    .is_optional = type.is_optional});
    if (type.has_rank) port.shape.emplace();
    for (const Expr& size : type.shape) port.shape->push_back(ToDimension(size));
  }
  return ports;
}

}  // namespace

vm::Signature SignatureOf(const Function& function) {
  vm::Signature signature = {.name = function.name,
                             .inputs = ToPorts(function.body.parameters, function.parameter_names),
                             .outputs = ToPorts(function.body.results, function.result_names),
                             .default_names = function.default_names};
  // In the IR, that is the type of a tensor whose rank depends on the inputs.
  for (vm::Port& output : signature.outputs) {
    if (!output.shape && !output.is_sequence) output.is_optional = false;
  }
  return signature;
}

}  // namespace weft
