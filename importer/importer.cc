#include "importer/importer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/status.h"
#include "importer/graph_importer.h"
#include "importer/source.h"
#include "ir/builder.h"
#include "ops/standard.h"

namespace weft {
namespace {

using importer::Source;

// The name of a declared dimension, or nothing if it says only "unknown".
std::string DimensionName(const onnx::TensorShapeProto::Dimension& dim) {
  const std::string& name = dim.dim_param();
  int64_t number = 0;
  return name == "?" || (absl::SimpleAtoi(name, &number) && number < 0) ? "" : name;
}

// Gives the model's inputs their types, with a symbol for each unknown size.
class InputTyper {
 public:
  InputTyper(const onnx::GraphProto& graph, const ImportOptions& options) : options_(options) {
    std::set<std::string> inputs;
    for (const onnx::ValueInfoProto& input : graph.input()) {
      if (!inputs.insert(input.name()).second) Fail("input '", input.name(), "' is listed twice");
      for (const auto& dim : input.type().tensor_type().shape().dim())
        declared_.insert(DimensionName(dim));
    }
    declared_.erase("");
    for (const auto& [name, type] : options.input_types) RequireMember(inputs, name, "input");
    for (const auto& [name, size] : options.dimensions) {
      if (!options.allow_unknown_dimensions) RequireMember(declared_, name, "input dimension");
      if (size < 0) Fail("dimension '", name, "' cannot have size ", size);
    }
  }

  static void RequireMember(const std::set<std::string>& names, const std::string& name,
                            std::string_view kind) {
    if (!names.contains(name)) {
      Fail("the model has no ", kind, " named '", name, "'; it has ",
           names.empty() ? "none" : absl::StrJoin(names, ", "));
    }
  }

  Type TypeOf(const onnx::ValueInfoProto& input) {
    const std::optional<Type> declared = importer::DeclaredType(input.type());
    if (!declared)
      Unsupported(
          "its type is missing, or is one that Weft lacks (complex, map, sparse or nested "
          "sequence)");
    const auto fixed = options_.input_types.find(input.name());
    const bool is_fixed = fixed != options_.input_types.end();
    Type type = is_fixed ? fixed->second : *declared;
    if (is_fixed) RequireNarrows(type, *declared, input);
    if (!type.is_tensor() || (!type.has_rank && options_.inputs_only)) return type;
    if (!type.has_rank) {
      Unsupported("the model does not give its rank; fix its shape, as with --shape=", input.name(),
                  "=2x3x", type.dtype);
    }
    const auto& dims = input.type().tensor_type().shape().dim();
    for (int axis = 0; axis < std::ssize(type.shape); ++axis) {
      if (!type.shape[axis].defined()) {
        type.shape[axis] = Dimension(axis < dims.size() ? DimensionName(dims[axis]) : "",
                                     absl::StrCat(input.name(), "_", axis));
      }
    }
    return type;
  }

 private:
  void RequireNarrows(const Type& fixed, Type declared, const onnx::ValueInfoProto& input) const {
    bool fits = fixed.dtype == declared.dtype && fixed.is_sequence == declared.is_sequence &&
                (!declared.has_rank || fixed.shape.size() == declared.shape.size());
    const auto& dims = input.type().tensor_type().shape().dim();
    for (int axis = 0; axis < std::ssize(declared.shape); ++axis) {
      Expr& size = declared.shape[axis];
      const std::string name = axis < dims.size() ? DimensionName(dims[axis]) : "";
      if (!size.defined()) {
        size = options_.dimensions.contains(name) ? options_.dimensions.at(name)
                                                  : SizeSymbol(name.empty() ? "?" : name);
      }
      fits = fits && (!size.AsInt() || (fixed.shape[axis].defined() && fixed.shape[axis] == size));
    }
    if (!fits) Fail("the model declares ", declared.ToString(), ", not ", fixed.ToString());
  }

  Expr Dimension(const std::string& name, std::string fallback) {
    if (options_.dimensions.contains(name)) return options_.dimensions.at(name);
    // The builder names its own symbols with a dollar sign.
    const bool usable = !name.empty() && !name.starts_with('$');
    if (usable && (used_.insert(name).second || options_.assume_shapes)) return SizeSymbol(name);
    while (fallback.starts_with('$') || declared_.contains(fallback) ||
           !used_.insert(fallback).second)
      fallback.insert(0, "_");
    return SizeSymbol(fallback);
  }

  const ImportOptions& options_;
  std::set<std::string> declared_;
  std::set<std::string> used_;
};

bool IsWeight(const onnx::TensorProto& initializer) {
  constexpr double kLongestListOfSizes = 2 * kMaxRank;
  const std::optional<DType> type = DTypeFromOnnx(initializer.data_type());
  if (!type || type == DType::kString) return false;
  double count = 1;
  for (int64_t extent : initializer.dims())
    count *= static_cast<double>(std::max<int64_t>(extent, 0));
  const bool may_hold_sizes = type == DType::kI64 || type == DType::kI32;
  return count > (may_hold_sizes ? kLongestListOfSizes : 1);
}

void AddWeightParameters(const onnx::GraphProto& graph, Function& main) {
  for (const onnx::TensorProto& weight : graph.initializer()) {
    if (!IsWeight(weight) || std::ranges::count(main.parameter_names, weight.name()) > 0) continue;
    const Type type = {static_cast<DType>(weight.data_type()),
                       {weight.dims().begin(), weight.dims().end()}};
    main.parameter_names.push_back(weight.name());
    main.body.parameters.emplace_back(type, weight.name());
    std::erase(main.default_names, weight.name());
  }
}

// Fills in the parameters of `main` and its defaults.
void ImportSignature(const onnx::ModelProto& model, const ImportOptions& options, Function& main) {
  const onnx::GraphProto& graph = model.graph();
  std::set<std::string> initialized;
  for (const auto& initializer : graph.initializer()) initialized.insert(initializer.name());
  for (const auto& initializer : graph.sparse_initializer())
    initialized.insert(initializer.values().name());

  std::vector<const onnx::ValueInfoProto*> parameters;
  std::vector<const onnx::ValueInfoProto*> overridden;
  std::set<std::string> defaults;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!initialized.contains(input.name())) {
      parameters.push_back(&input);
    } else if (model.ir_version() >= 4) {  // Earlier, every constant had to be an input.
      defaults.insert(input.name());
      if (options.overridden_defaults.contains(input.name())) {
        overridden.push_back(&input);
      } else {
        main.default_names.push_back(input.name());
      }
    }
  }
  for (const std::string& name : options.overridden_defaults)
    InputTyper::RequireMember(defaults, name, "input with a default");
  parameters.insert(parameters.end(), overridden.begin(), overridden.end());

  InputTyper typer(graph, options);
  for (const onnx::ValueInfoProto* input : parameters) {
    main.parameter_names.push_back(input->name());
    main.body.parameters.push_back(WithContext(absl::StrCat("input '", input->name(), "'"), [&] {
      return Value(typer.TypeOf(*input), input->name());
    }));
  }
}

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
  ImportSignature(source.model(), options, main);
  if (options.weights_as_inputs) AddWeightParameters(source.model().graph(), main);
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
      if (!IsWeight(weight)) continue;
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
