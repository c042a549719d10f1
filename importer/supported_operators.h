#ifndef WEFT_IMPORTER_SUPPORTED_OPERATORS_H_
#define WEFT_IMPORTER_SUPPORTED_OPERATORS_H_

#include <cstdint>
#include <map>
#include <string>

#include "importer/source.h"
#include "ir/registry.h"
#include "onnx/defs/schema.h"
#include "onnx/onnx_pb.h"

// Finds what defines a node: the registry, a function of the model, or a function of ONNX's own.

namespace weft::importer {

inline constexpr int kLatestOpset = 27;

// The version of each domain. ONNX's default domain is "".
using Opsets = std::map<std::string, int64_t>;
using OpsetImports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

Opsets ModelOpsets(const onnx::ModelProto& model);
// `opsets`, with the versions that a model or function names.
Opsets WithOpsets(Opsets opsets, const OpsetImports& imports);

// As a registry has it, with the domain in front.
std::string OperatorName(const onnx::NodeProto& node);
int Version(const Opsets& opsets, const onnx::NodeProto& node);

// These give null if there is none.
const onnx::FunctionProto* FindLocalFunction(const onnx::ModelProto& model,
                                             const onnx::NodeProto& node);
// The schema of a standard operator that ONNX defines in terms of others.
const onnx::OpSchema* FindFunctionSchema(const onnx::NodeProto& node, int version);

// Fails with one message that lists every node that cannot be imported.
void RequireSupportedOperators(const Source& source, const Registry& registry);

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_SUPPORTED_OPERATORS_H_
