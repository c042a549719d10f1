#include "tools/fuzz/test_case.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "base/error.h"
#include "base/file.h"
#include "tools/values/case_folder.h"

namespace weft::fuzz {
namespace {

// What the calls read without computing it, in order of first use.
Names Leaves(const TestCase& test) {
  Names leaves;
  std::set<std::string> seen = {""};
  for (const Call& call : test.calls) {
    for (const Call& own : call.private_calls) seen.insert(own.outputs[0]);
    for (const Names& names : {call.inputs, call.captures}) {
      for (const std::string& name : names) {
        if (seen.insert(name).second) leaves.push_back(name);
      }
    }
    seen.insert(call.outputs.begin(), call.outputs.end());
  }
  return leaves;
}

std::string Declare(const TestCase& test, const std::string& name) {
  const Tensor& tensor = test.data_sets[0].at(name);
  const auto named = test.dimension_names.find(name);
  Names dimensions;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const bool dynamic = named != test.dimension_names.end() && !named->second[axis].empty();
    dimensions.push_back(dynamic ? named->second[axis] : absl::StrCat(tensor.shape()[axis]));
  }
  const std::string shape = dimensions.empty() ? "" : "[" + absl::StrJoin(dimensions, ",") + "]";
  return absl::StrCat(OnnxTypeName(tensor.dtype()), shape, " ", name);
}

std::string Elements(const Tensor& tensor) {
  Names elements;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (tensor.dtype() == DType::kString) {
      elements.push_back(absl::StrCat("\"", tensor.data<std::string>()[i], "\""));
      continue;
    }
    const Scalar value = tensor.Get(i);
    // The text form gives 16-bit floats by their bits.
    const bool as_bits = IsFloat(value.type()) && BitWidth(value.type()) < 32;
    elements.push_back(as_bits ? absl::StrCat(value.bits()) : value.ToString());
  }
  return absl::StrJoin(elements, ",");
}

// The oldest that have all the operators, so that other runtimes can load most models.
std::string Opsets(const std::vector<Call>& nodes) {
  const auto uses = [&](std::string_view prefix) {
    return std::ranges::any_of(nodes,
                               [&](const Call& node) { return node.op.starts_with(prefix); });
  };
  const int version = uses("BitCast") || uses("CumProd")       ? 26
                      : uses("Swish") || uses("TensorScatter") ? 24
                                                               : 23;
  return absl::StrCat("\"\" : ", version, uses("com.microsoft.") ? ", \"com.microsoft\" : 1" : "");
}

}  // namespace

std::string OnnxTypeName(DType dtype) {
  if (dtype == DType::kF32) return "float";
  if (dtype == DType::kF64) return "double";
  if (dtype == DType::kBool || dtype == DType::kString) return std::string(Name(dtype));
  return absl::StrCat(IsFloat(dtype) ? "float" : IsSigned(dtype) ? "int" : "uint", BitWidth(dtype));
}

Names InputsOf(const TestCase& test) {
  Names inputs = Leaves(test);
  std::erase_if(inputs, [&](const std::string& name) { return test.constants.contains(name); });
  return inputs;
}

std::vector<Call> NodesOf(const TestCase& test) {
  std::vector<Call> nodes;
  for (const Call& call : test.calls) {
    nodes.insert(nodes.end(), call.private_calls.begin(), call.private_calls.end());
    nodes.push_back(call);
  }
  return nodes;
}

void RemoveDeadCalls(TestCase& test) {
  std::set<std::string> live(test.outputs.begin(), test.outputs.end());
  for (size_t i = test.calls.size(); i-- > 0;) {
    const Call& call = test.calls[i];
    if (std::ranges::any_of(call.outputs, [&](const auto& name) { return live.contains(name); })) {
      live.insert(call.inputs.begin(), call.inputs.end());
      live.insert(call.captures.begin(), call.captures.end());
    } else {
      test.calls.erase(test.calls.begin() + i);
    }
  }
}

std::string ToOnnxText(const TestCase& test) {
  const Tensors& values = test.data_sets[0];
  Names inputs, constants, outputs;
  for (const std::string& name : Leaves(test)) {
    if (test.constants.contains(name)) {
      constants.push_back(
          absl::StrCat(Declare(test, name), " = {", Elements(values.at(name)), "}"));
    } else {
      inputs.push_back(Declare(test, name));
    }
  }
  for (const std::string& name : test.outputs) {
    const auto known = values.find(name);
    outputs.push_back(known == values.end()
                          ? name
                          : absl::StrCat(OnnxTypeName(known->second.dtype()), "[] ", name));
  }
  const std::vector<Call> nodes = NodesOf(test);
  std::string text =
      absl::Substitute("<ir_version: 11, opset_import: [$0]>\nfuzz ($1) => ($2)\n", Opsets(nodes),
                       absl::StrJoin(inputs, ", "), absl::StrJoin(outputs, ", "));
  if (!constants.empty()) absl::StrAppend(&text, "<", absl::StrJoin(constants, ",\n "), ">\n");
  text += "{\n";
  for (const Call& call : nodes) {
    Names operands = call.inputs;
    std::ranges::replace(operands, "", "\"\"");
    absl::StrAppend(&text, "  ", absl::StrJoin(call.outputs, ", "), " = ", call.op,
                    call.attributes.empty() ? "" : " <" + call.attributes + ">", " (",
                    absl::StrJoin(operands, ", "), ")\n");
  }
  return text + "}\n";
}

void WriteCaseFolder(const TestCase& test, const std::string& path) {
  std::filesystem::remove_all(path);
  for (size_t i = 0; i < test.data_sets.size(); ++i) {
    const auto named = [&](const Names& names) {
      std::vector<tools::NamedValue> values;
      for (const std::string& name : names) values.push_back({name, test.data_sets[i].at(name)});
      return values;
    };
    tools::WriteDataSet(absl::StrCat(path, "/test_data_set_", i), named(InputsOf(test)),
                        named(test.outputs));
  }
  WriteFile(path + "/model.onnxtxt", ToOnnxText(test));
}

double Magnitude(const Tensor& tensor) {
  double largest = 0;
  for (int64_t i = 0; IsFloat(tensor.dtype()) && i < tensor.size(); ++i) {
    const double value = tensor.Get(i).as_double();
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

tools::Tolerance ToleranceFor(const Tensor& expected) {
  if (!IsFloat(expected.dtype())) return {0, 0};
  const bool is_half = expected.dtype() == DType::kF16;
  return {(is_half ? 2e-2 : 1e-4) * std::max(1.0, Magnitude(expected)), is_half ? 2e-2 : 1e-3};
}

}  // namespace weft::fuzz
