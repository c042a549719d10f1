#include "tools/fuzz/standard_calls.h"

#include <exception>
#include <string>

#include "onnx/defs/parser.h"
#include "onnx/defs/schema.h"
#include "onnx/shape_inference/implementation.h"
#include "tools/fuzz/shrink.h"

namespace weft::fuzz {
namespace {

bool IsStandard(const std::string& text) {
  google::protobuf::Arena arena;
  auto& model = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  if (!onnx::OnnxParser::Parse(model, text.c_str()).IsOK()) return false;
  for (const onnx::NodeProto& node : model.graph().node()) {
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(
        node.op_type(), static_cast<int>(model.opset_import(0).version()));
    if (node.domain().empty() && (schema == nullptr || schema->Deprecated())) return false;
  }
  try {
    onnx::shape_inference::InferShapes(
        model, onnx::OpSchemaRegistry::Instance(),
        onnx::ShapeInferenceOptions(/*check_type_val=*/true, /*strict_mode_val=*/1));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

TestCase WithStandardCallsOnly(TestCase test) {
  for (size_t i = test.calls.size(); i-- > 0;) {
    const Call& call = test.calls[i];
    if (!IsStandard(ToOnnxText({{call}, call.outputs, test.constants, {}, test.data_sets}))) {
      test = WithoutCall(test, i, /*exposes_operands=*/true);
    }
  }
  return test;
}

}  // namespace weft::fuzz
