#include "tools/info.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "vm/describe.h"

namespace weft::tools {

std::string FormatSignature(const vm::Signature& signature) {
  std::string text = absl::StrCat("function ", signature.name, "\n");
  for (const vm::Port& port : signature.inputs) {
    absl::StrAppend(&text, "  input ", port.name, ": ", port.TypeString(), "\n");
  }
  for (const std::string& name : signature.default_names) {
    absl::StrAppend(&text, "  default ", name, "\n");
  }
  for (const vm::Port& port : signature.outputs) {
    absl::StrAppend(&text, "  output ", port.name, ": ", port.TypeString(), "\n");
  }
  for (const auto& [input, output, axis] : signature.growths) {
    absl::StrAppend(&text, "  ", signature.outputs[output].name, " extends ",
                    signature.inputs[input].name, " along axis ", axis, "\n");
  }
  return text;
}

std::string DescribeExecutable(const std::string& path) {
  const vm::Description description = OrFail(vm::DescribeFile(path));
  std::string text;
  for (const vm::Signature& signature : description.signatures) text += FormatSignature(signature);
  absl::StrAppend(&text, "target ", description.target, "\n");
  for (const vm::Description::Variant& variant : description.variants) {
    absl::StrAppend(&text, "variant", variant.suits_this_cpu ? " (for this processor)" : "",
                    "\n  needs cpu: ", absl::StrJoin(variant.cpu_features, " "), "\n");
    if (!variant.gpus.empty()) {
      absl::StrAppend(&text, "  needs gpu: ", absl::StrJoin(variant.gpus, ", "), " or later\n");
    }
    absl::StrAppend(&text, "  weights: ", variant.weights_size, " bytes\n");
  }
  return text;
}

}  // namespace weft::tools
