#ifndef WEFT_IMPORTER_MLIR_VALUES_H_
#define WEFT_IMPORTER_MLIR_VALUES_H_

#include <map>
#include <string>
#include <vector>

#include "importer/mlir/cursor.h"
#include "onnx/onnx_pb.h"

namespace weft::mlir {

// Reads types and attributes as ONNX's.
class ValueParser {
 public:
  explicit ValueParser(Cursor& in) : in_(in) {}

  // !torch.none gives a type that holds nothing.
  onnx::TypeProto ParseType(int depth = 0);
  // A tensor of `attribute` must stay in place until RequireAllResources, since its data may come
  // last in the file.
  void ParseAttribute(onnx::AttributeProto& attribute);
  // The section between "{-#" and "#-}".
  void ParseResources();
  void RequireAllResources() const;

 private:
  struct ResourceUse {
    std::string place;
    onnx::TensorProto* tensor;
  };

  int ParseElementType();
  void ParseTensorType(onnx::TensorProto& tensor);
  void ParseDense(onnx::TensorProto& tensor);
  void ParseElements(std::vector<std::string>& elements, int depth);
  void ParseListItem(onnx::AttributeProto& list);
  void ParseScalar(onnx::AttributeProto& attribute);

  Cursor& in_;
  std::map<std::string, std::vector<ResourceUse>> resource_uses_;
};

}  // namespace weft::mlir

#endif  // WEFT_IMPORTER_MLIR_VALUES_H_
