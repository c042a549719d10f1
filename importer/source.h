#ifndef WEFT_IMPORTER_SOURCE_H_
#define WEFT_IMPORTER_SOURCE_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "ir/graph.h"
#include "ir/value.h"
#include "onnx/onnx_pb.h"

namespace weft::importer {

// A parsed model, and the decoding of the data in it. Large tensors view the
// model's own bytes, and keep them alive.
class Source {
 public:
  static Source FromFile(const std::string& path);
  static Source FromBytes(std::string_view bytes);
  static Source FromText(std::string_view text);

  const onnx::ModelProto& model() const { return *model_; }
  // What callers name the model's function. Only MLIR has a say in that.
  std::string function_name() const {
    return path_.ends_with(".mlir") ? model_->graph().name() : "main";
  }
  // An empty function that lives as long as the model.
  onnx::FunctionProto& NewFunction() const;

  // Their arguments must belong to the model or to one of those functions.
  Tensor Read(const onnx::TensorProto& proto) const;
  Tensor Read(const onnx::SparseTensorProto& proto) const;
  Attribute Read(const onnx::AttributeProto& proto) const;

  std::vector<std::string> ExternalFiles() const;
  // Moves the data of the external tensors into the model.
  void EmbedExternalData();

 private:
  Source();
  void RequireModel(bool parsed) const;
  std::string ExternalPath(const onnx::TensorProto& proto) const;
  Tensor ReadExternal(const onnx::TensorProto& proto) const;

  std::shared_ptr<google::protobuf::Arena> arena_;
  onnx::ModelProto* model_;
  std::string path_;  // Empty for a model in memory.
};

// A declared type, whose dimensions are constants or undefined. Nothing for a
// kind of value or element that Weft does not have.
std::optional<Type> DeclaredType(const onnx::TypeProto& proto);

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_SOURCE_H_
