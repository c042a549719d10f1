#include "importer/parameters.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "importer/source.h"

namespace weft::importer {
namespace {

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
    const std::optional<Type> declared = DeclaredType(input.type());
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

}  // namespace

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

void ImportParameters(const onnx::ModelProto& model, const ImportOptions& options, Function& main) {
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
  if (options.weights_as_inputs) AddWeightParameters(graph, main);
}

}  // namespace weft::importer
