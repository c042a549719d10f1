#ifndef WEFT_IMPORTER_IMPORTER_H_
#define WEFT_IMPORTER_IMPORTER_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/registry.h"
#include "ir/value.h"

namespace weft {

struct ImportOptions {
  // By default, the standard operators. One outside ONNX's default domain is
  // looked up as "domain.Name".
  const Registry* registry = nullptr;
  // Whether input dimensions of one name are taken to be equal, and operators
  // may assume what nearly every valid call meets.
  bool assume_shapes = true;
  // Types for inputs, by name, that narrow the declared ones.
  std::map<std::string, Type> input_types;
  // Sizes for named dimensions.
  std::map<std::string, int64_t> dimensions;
  bool allow_unknown_dimensions = false;  // Whether those may include names that no input has.
  // Inputs with a default that the caller will supply. They become parameters,
  // after the required ones and in the model's order.
  std::set<std::string> overridden_defaults;
  // Makes what ReadWeights gives into parameters, after all the others.
  bool weights_as_inputs = false;
  // Gives a function that has only parameters, among which a tensor may lack a rank.
  bool inputs_only = false;
};

// Each of these gives a module with the one function "main". Its metadata has
// the model's own properties, and its other fields under "onnx.producer_name",
// "onnx.graph_name", "onnx.domain", "onnx.description",
// "onnx.graph_description" and "onnx.model_version".

// Reads ONNX's text form if `path` ends in ".onnxtxt", MLIR's if it ends in ".mlir", and else the
// binary form. A function in MLIR keeps its name.
absl::StatusOr<Module> ImportOnnxFile(const std::string& path, const ImportOptions& options = {});

// A model in memory has no folder, and so no external data.
absl::StatusOr<Module> ImportOnnxBytes(std::string_view bytes, const ImportOptions& options = {});
absl::StatusOr<Module> ImportOnnxText(std::string_view text, const ImportOptions& options = {});

// The initializers of the main graph, but for scalars and short lists of integers, which are
// usually sizes and axes.
absl::StatusOr<std::map<std::string, Tensor>> ReadWeights(const std::string& path);

// The paths of the external data that the model at `path` refers to.
absl::StatusOr<std::vector<std::string>> ExternalDataFiles(const std::string& path);

}  // namespace weft

#endif  // WEFT_IMPORTER_IMPORTER_H_
