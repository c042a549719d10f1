#include "importer/supported_operators.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "importer/node_order.h"
#include "importer/rule.h"

namespace weft::importer {
namespace {

std::string Domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

std::string QualifiedName(const std::string& domain, const std::string& name) {
  return Domain(domain).empty() ? name : absl::StrCat(domain, ".", name);
}

// Finds the nodes that nothing imports, in graphs and in the functions they call.
struct Survey {
  void Visit(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
             const Opsets& opsets) {
    for (const onnx::NodeProto& node : nodes) {
      for (const onnx::AttributeProto& attribute : node.attribute())
        Visit(attribute.g().node(), opsets);
      const int version = Version(opsets, node);
      if (CanImport(registry, OperatorName(node), version)) continue;
      if (const onnx::FunctionProto* function = FindLocalFunction(model, node)) {
        if (functions.insert(function).second)
          pending.emplace_back(function, WithOpsets(opsets, function->opset_import()));
      } else if (FindFunctionSchema(node, version) == nullptr) {
        unsupported[OperatorName(node)].push_back(Place(node));
      }
    }
  }

  const onnx::ModelProto& model;
  const Registry& registry;
  std::set<const onnx::FunctionProto*> functions;
  std::vector<std::pair<const onnx::FunctionProto*, Opsets>> pending;
  std::map<std::string, std::vector<std::string>> unsupported;
};

}  // namespace

std::string OperatorName(const onnx::NodeProto& node) {
  return QualifiedName(node.domain(), node.op_type());
}

Opsets WithOpsets(Opsets opsets, const OpsetImports& imports) {
  for (const auto& import : imports) opsets[Domain(import.domain())] = import.version();
  return opsets;
}

Opsets ModelOpsets(const onnx::ModelProto& model) {
  // Before IR version 3 there was one opset, which models did not name.
  return WithOpsets(model.opset_import().empty() ? Opsets{{"", 1}} : Opsets(),
                    model.opset_import());
}

int Version(const Opsets& opsets, const onnx::NodeProto& node) {
  const std::string domain = Domain(node.domain());
  const auto found = opsets.find(domain);
  if (found == opsets.end()) {
    if (domain.empty()) Fail("the model names no opset for the default domain");
    return 1;
  }
  if (found->second < 1 || found->second >= (domain.empty() ? kLatestOpset + 1 : kEveryVersion))
    Unsupported("unsupported opset ", found->second, "; the latest is ", kLatestOpset);
  return static_cast<int>(found->second);
}

const onnx::FunctionProto* FindLocalFunction(const onnx::ModelProto& model,
                                             const onnx::NodeProto& node) {
  for (const onnx::FunctionProto& function : model.functions()) {
    if (function.name() == node.op_type() && Domain(function.domain()) == Domain(node.domain()) &&
        function.overload() == node.overload()) {
      return &function;
    }
  }
  return nullptr;
}

const onnx::OpSchema* FindFunctionSchema(const onnx::NodeProto& node, int version) {
  if (!Domain(node.domain()).empty()) return nullptr;
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), version);
  const bool has_body =
      schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
  return has_body ? schema : nullptr;
}

void RequireSupportedOperators(const Source& source, const Registry& registry) {
  Survey survey = {source.model(), registry};
  survey.Visit(source.model().graph().node(), ModelOpsets(source.model()));
  while (!survey.pending.empty()) {
    const auto [function, opsets] = std::move(survey.pending.back());
    survey.pending.pop_back();
    survey.Visit(function->node(), opsets);
  }
  std::vector<std::string> entries;
  for (const auto& [name, places] : survey.unsupported) {
    const std::string others =
        places.size() > 1 ? absl::StrCat(" and ", places.size() - 1, " more") : "";
    entries.push_back(absl::StrCat(name, " (", places[0], others, ")"));
  }
  if (!entries.empty())
    Unsupported("unsupported operator", entries.size() > 1 ? "s " : " ",
                absl::StrJoin(entries, ", "));
}

}  // namespace weft::importer
