#ifndef WEFT_IMPORTER_TEST_MODELS_H_
#define WEFT_IMPORTER_TEST_MODELS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/tensor.h"
#include "ir/graph.h"
#include "ir/interpreter/interpreter.h"
#include "ir/verifier/verifier.h"
#include "ops/standard.h"

namespace weft {

// A model in ONNX's text form. Nodes of the domain "local" may call the functions after `graph`.
inline std::string ModelText(std::string_view graph, int opset = 23, int ir_version = 10) {
  return absl::StrCat("<ir_version: ", ir_version, R"(, opset_import: ["": )", opset,
                      R"(, "local": 1]> model )", graph);
}

inline absl::StatusOr<std::vector<HostValue>> RunModule(const absl::StatusOr<Module>& module,
                                                        const std::vector<HostValue>& inputs = {},
                                                        const InterpretOptions& options = {}) {
  return Catch([&] {
    OrFail(module.status());
    OrFail(Verify(*module));
    return OrFail(Interpret(module->functions[0], inputs, StandardOperators(), options));
  });
}

}  // namespace weft

#endif  // WEFT_IMPORTER_TEST_MODELS_H_
