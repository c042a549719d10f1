#ifndef WEFT_IMPORTER_MLIR_TRANSLATE_H_
#define WEFT_IMPORTER_MLIR_TRANSLATE_H_

#include <string_view>

namespace onnx {
class ModelProto;
}

namespace weft::mlir {

// Translates a module of `torch.operator "onnx.*"` operations, as iree-import-onnx writes it. Its
// public function becomes the graph, under the same name, and the others become local functions.
// `model` must be on an arena. Errors start with "line:column".
void TranslateToOnnx(std::string_view text, onnx::ModelProto& model);

}  // namespace weft::mlir

#endif  // WEFT_IMPORTER_MLIR_TRANSLATE_H_
