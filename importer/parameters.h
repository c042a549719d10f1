#ifndef WEFT_IMPORTER_PARAMETERS_H_
#define WEFT_IMPORTER_PARAMETERS_H_

#include "importer/importer.h"
#include "ir/graph.h"
#include "onnx/onnx_pb.h"

namespace weft::importer {

// False for scalars, strings and short lists of integers, which are usually sizes and axes.
bool IsWeight(const onnx::TensorProto& initializer);

// Gives `main` a parameter for each input that a caller supplies, and the names of the defaults.
void ImportParameters(const onnx::ModelProto& model, const ImportOptions& options, Function& main);

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_PARAMETERS_H_
