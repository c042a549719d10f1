#include "importer/importer.h"

#include <optional>

#include "base/error.h"
#include "base/status.h"
#include "importer/graph_importer.h"
#include "importer/parameters.h"
#include "importer/source.h"
#include "importer/supported_operators.h"
#include "ir/builder.h"
#include "ops/standard.h"

namespace weft {
namespace {

using importer::Source;

// Where a loop or branch may pass an optional on, the declaration says whether callers see one.
Value AsDeclared(Builder& b, const Value& result, const onnx::TypeProto& declared) {
  const std::optional<Type> type = importer::DeclaredType(declared);
  const bool unwraps = type && type->is_sequence && !type->is_optional && result.type().is_optional;
  return unwraps ? b.Call("OptionalGetElement", {result}) : result;
}

std::map<std::string, std::string> Metadata(const onnx::ModelProto& model) {
  std::map<std::string, std::string> metadata = {
      {"onnx.description", model.doc_string()},
      {"onnx.domain", model.domain()},
      {"onnx.graph_description", model.graph().doc_string()},
      {"onnx.graph_name", model.graph().name()},
      {"onnx.model_version", model.has_model_version() ? absl::StrCat(model.model_version()) : ""},
      {"onnx.producer_name", model.producer_name()},
  };
  std::erase_if(metadata, [](const auto& entry) { return entry.second.empty(); });
  for (const auto& property : model.metadata_props())
    metadata.emplace(property.key(), property.value());
  return metadata;
}

Module Import(const Source& source, const ImportOptions& options) {
  const Registry& registry = options.registry != nullptr ? *options.registry : StandardOperators();
  importer::RequireSupportedOperators(source, registry);

  Module module = {.metadata = Metadata(source.model())};
  Function& main = module.functions.emplace_back();
  main.name = source.function_name();
  importer::ImportParameters(source.model(), options, main);
  if (options.inputs_only) return module;
  std::map<std::string, Value> inputs;
  for (const Value& parameter : main.body.parameters) inputs[parameter.label()] = parameter;
  Builder b(registry, Builder::Mode::kKeepOperators, options.assume_shapes);
  main.body = b.BuildRegion(main.body.parameters, [&] {
    std::vector<Value> results = importer::ImportMainGraph(source, b, inputs);
    for (int k = 0; k < std::ssize(results); ++k) {
      results[k] = AsDeclared(b, results[k], source.model().graph().output(k).type());
    }
    return results;
  });
  for (const onnx::ValueInfoProto& output : source.model().graph().output())
    main.result_names.push_back(output.name());
  return module;
}

}  // namespace

absl::StatusOr<Module> ImportOnnxFile(const std::string& path, const ImportOptions& options) {
  return Catch([&] {
    const Source source = Source::FromFile(path);
    return WithContext(path, [&] { return Import(source, options); });
  });
}

absl::StatusOr<Module> ImportOnnxBytes(std::string_view bytes, const ImportOptions& options) {
  return Catch([&] { return Import(Source::FromBytes(bytes), options); });
}

absl::StatusOr<Module> ImportOnnxText(std::string_view text, const ImportOptions& options) {
  return Catch([&] { return Import(Source::FromText(text), options); });
}

absl::StatusOr<std::map<std::string, Tensor>> ReadWeights(const std::string& path) {
  return Catch([&] {
    const Source source = Source::FromFile(path);
    std::map<std::string, Tensor> weights;
    for (const onnx::TensorProto& weight : source.model().graph().initializer()) {
      if (!importer::IsWeight(weight)) continue;
      weights.emplace(weight.name(),
                      WithContext(absl::StrCat(path, ": initializer '", weight.name(), "'"),
                                  [&] { return source.Read(weight); }));
    }
    return weights;
  });
}

absl::StatusOr<std::vector<std::string>> ExternalDataFiles(const std::string& path) {
  return Catch([&] {
    const Source source = Source::FromFile(path);
    return WithContext(path, [&] { return source.ExternalFiles(); });
  });
}

}  // namespace weft
