#include "importer/graph_importer.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "base/error.h"
#include "importer/node_order.h"
#include "importer/rule.h"
#include "importer/supported_operators.h"
#include "onnx/defs/schema.h"
#include "ops/control_flow.h"

namespace weft::importer {
namespace {

using Scope = absl::flat_hash_map<std::string, Value>;

constexpr int kDeepestCall = 64;
// Where a rank depends on a condition, the rest of the graph is imported for each outcome. One of
// them usually fails at once, but if not, the copies multiply.
constexpr int kMostCopies = 512;
// With these, a few bytes can ask for a tensor of any size.
constexpr std::string_view kSizedByValues[] = {"ConstantOfShape", "Expand", "OneHot", "Pad",
                                               "Range",           "Resize", "Tile"};
constexpr int64_t kMostGibibytes = 512;

// If fusion never stores the tensor, no allocation refuses it, and its reader runs for hours.
void RequireStorable(Builder& b, const Value& tensor) {
  b.Require(tensor.size() <= (kMostGibibytes << 30) / ByteWidth(tensor.dtype()),
            absl::StrCat("{} elements take more memory than the limit of ", kMostGibibytes, " GiB"),
            {tensor.size()});
}

Value Lookup(const Scope& scope, const std::string& name) {
  const auto found = scope.find(name);
  if (found == scope.end()) Fail("'", name, "' is not defined");
  return found->second;
}

onnx::TypeProto ToProto(const Value& value) {
  onnx::TypeProto proto;
  if (!value.defined()) return proto;
  onnx::TypeProto* type = &proto;
  if (value.type().is_optional) type = type->mutable_optional_type()->mutable_elem_type();
  if (value.type().is_sequence) type = type->mutable_sequence_type()->mutable_elem_type();
  type->mutable_tensor_type()->set_elem_type(static_cast<int>(value.dtype()));
  if (!value.type().has_rank) return proto;
  auto& shape = *type->mutable_tensor_type()->mutable_shape();
  for (const Expr& size : value.shape()) {
    auto& dim = *shape.add_dim();
    if (size.defined() && size.AsInt()) dim.set_dim_value(*size.AsInt());
  }
  return proto;
}

// Imports the nodes of the main graph, or of one call of a function, with the
// graphs inside them.
class Frame {
 public:
  Frame(const Source& source, Builder& b)
      : source_(source), b_(b), opsets_(ModelOpsets(source.model())) {}

  // `scope` holds the graph's inputs and what it captures.
  std::vector<Value> ImportGraph(const onnx::GraphProto& graph, Scope scope,
                                 ops::PossibleTypes* possible) const {
    const auto define = [&](const std::string& name, const auto& proto) {
      if (scope.contains(name)) return;
      scope[name] = WithContext(absl::StrCat("initializer '", name, "'"),
                                [&] { return Value::Constant(source_.Read(proto), name); });
    };
    for (const auto& initializer : graph.initializer()) define(initializer.name(), initializer);
    for (const auto& initializer : graph.sparse_initializer())
      define(initializer.values().name(), initializer);
    std::vector<std::string> names;
    for (const auto& output : graph.output()) names.push_back(output.name());
    return ImportNodes(InDependencyOrder(graph.node()), std::move(scope), {names, possible});
  }

 private:
  using Order = std::span<const onnx::NodeProto* const>;

  struct Outputs {
    std::vector<std::string> names;
    ops::PossibleTypes* possible;
  };

  std::vector<Value> ImportNodes(Order nodes, Scope scope, const Outputs& outputs) const {
    const std::string outer = b_.location();
    const absl::Cleanup restore = [&] { b_.SetLocation(outer); };
    for (; !nodes.empty(); nodes = nodes.subspan(1)) {
      try {
        Define(*nodes.front(), ImportAt(*nodes.front(), scope, outer), scope);
      } catch (const ops::NeedsBothOutcomes& need) {
        return ImportBothOutcomes(need.condition, nodes, scope, outputs, outer);
      }
    }
    std::vector<Value> values;
    for (const std::string& name : outputs.names) {
      values.push_back(Lookup(scope, name));
      if (!values.back().defined()) Fail("output '", name, "' has no value");
    }
    return values;
  }

  std::vector<Value> ImportAt(const onnx::NodeProto& node, const Scope& scope,
                              const std::string& outer,
                              ops::PossibleTypes* possible = nullptr) const {
    // A user knows nothing of the nodes inside a standard operator.
    const std::string place = in_standard_body_ ? "" : Place(node);
    b_.SetLocation(in_standard_body_ ? outer : place);
    return WithContext(place, [&] { return Import(node, scope, possible); });
  }

  // A rank that the first of `nodes` gives depends on `condition`, so they are all imported for
  // each outcome. If the condition is only known inside that node, the node runs first, and the
  // rest are imported for each rank.
  std::vector<Value> ImportBothOutcomes(const Expr& condition, Order nodes, const Scope& scope,
                                        const Outputs& outputs, const std::string& outer) const {
    const onnx::NodeProto& node = *nodes.front();
    const auto import = [&](Order rest, Scope copy) {
      if (++*copies_ > kMostCopies) {
        FailAs(Error::Kind::kExhausted,
               "too many ranks depend on conditions; fix the inputs' shapes");
      }
      return ImportNodes(rest, std::move(copy), outputs);
    };
    const std::vector<Value> known = KnownAt(node, scope);
    if (ops::IsKnownFrom(condition, known)) {
      const auto all = [&] { return import(nodes, scope); };
      return ops::Branch(b_, condition, known, all, all, outputs.possible);
    }
    ops::PossibleTypes types;
    const std::vector<Value> results = ImportAt(node, scope, outer, &types);
    const auto rest = [&](const std::vector<Value>& ranked) {
      Scope copy = scope;
      Define(node, ranked, copy);
      return import(nodes.subspan(1), std::move(copy));
    };
    return ops::BranchOnRanks(b_, results, types, known, rest, outputs.possible);
  }

  static void Define(const onnx::NodeProto& node, const std::vector<Value>& results, Scope& scope) {
    for (int k = 0; k < node.output_size(); ++k) {
      const std::string& name = node.output(k);
      if (name.empty()) continue;
      if (k >= std::ssize(results))
        Fail(Place(node), " has ", results.size(), " outputs, not ", node.output_size());
      if (!scope.emplace(name, results[k]).second) Fail("'", name, "' is defined twice");
    }
  }

  // The values in scope, and as literals, the conditions that `node` may read.
  std::vector<Value> KnownAt(const onnx::NodeProto& node, const Scope& scope) const {
    std::vector<Value> known;
    for (const auto& [name, value] : scope) known.push_back(value);
    for (const std::string& name : NamesReadBy(node)) {
      const Value value = Lookup(scope, name);
      if (!value.defined() || !value.type().is_tensor() || value.dtype() != DType::kBool) continue;
      if (value.size().AsInt() != 1) continue;
      known.push_back(Value::Symbolic(DType::kBool, {}, {ops::ReadCondition(b_, value)}));
    }
    return known;
  }

  std::vector<Value> Import(const onnx::NodeProto& proto, const Scope& scope,
                            ops::PossibleTypes* possible) const {
    OnnxNode node = {.name = OperatorName(proto),
                     .version = Version(opsets_, proto),
                     .possible_types = possible};
    for (const std::string& name : proto.input())
      node.call.inputs.push_back(name.empty() ? Value() : Lookup(scope, name));

    if (!CanImport(b_.registry(), node.name, node.version)) return CallFunction(proto, node);

    for (const auto& [name, attribute] : AttributesOf(proto)) {
      WithContext(absl::StrCat("attribute '", name, "'"), [&] {
        if (attribute->type() == onnx::AttributeProto::GRAPH) {
          node.graphs[name] = MakeSubgraph(attribute->g(), scope, possible);
        } else if (attribute->type() != onnx::AttributeProto::TYPE_PROTO) {
          node.call.attributes[name] = source_.Read(*attribute);
        } else if (const auto type = DeclaredType(attribute->tp())) {
          node.types[name] = *type;
        } else {
          Unsupported("unsupported type");
        }
      });
    }
    // Trailing outputs without a name are absent, unless their number matters.
    int& count = node.call.output_count = proto.output_size();
    while (count > 1 && proto.output(count - 1).empty() && node.graphs.empty() &&
           node.name != "Split")
      --count;
    if (count == 0) Fail("it has no outputs");
    const std::vector<Value> results = ImportNode(b_, node);
    if (std::ranges::count(kSizedByValues, node.name) > 0) RequireStorable(b_, results[0]);
    return results;
  }

  // A reference to an attribute that the function's caller left out is absent.
  std::map<std::string, const onnx::AttributeProto*> AttributesOf(
      const onnx::NodeProto& node) const {
    std::map<std::string, const onnx::AttributeProto*> attributes;
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attributes.contains(attribute.name()))
        Fail("attribute '", attribute.name(), "' is given twice");
      if (attribute.ref_attr_name().empty()) {
        attributes[attribute.name()] = &attribute;
      } else if (const auto given = arguments_.find(attribute.ref_attr_name());
                 given != arguments_.end()) {
        attributes[attribute.name()] = given->second;
      }
    }
    return attributes;
  }

  Subgraph MakeSubgraph(const onnx::GraphProto& graph, const Scope& outer,
                        ops::PossibleTypes* possible) const {
    Subgraph subgraph;
    for (const auto& input : graph.input())
      subgraph.input_types.push_back(DeclaredType(input.type()));
    for (const auto& output : graph.output())
      subgraph.output_types.push_back(DeclaredType(output.type()));
    Scope absent;  // A function's optional inputs that its caller left out.
    std::vector<std::string> names;
    for (const std::string& name : FreeNames(graph)) {
      const Value value = Lookup(outer, name);
      if (value.defined()) {
        names.push_back(name);
        subgraph.captures.push_back(value);
      } else {
        absent[name] = value;
      }
    }
    subgraph.import = [=, this, &graph](const std::vector<Value>& inputs,
                                        const std::vector<Value>& captures) {
      if (std::ssize(inputs) != graph.input_size())
        Fail("its graph has ", graph.input_size(), " inputs, but needs ", inputs.size());
      Scope scope = absent;
      for (size_t k = 0; k < names.size(); ++k) scope[names[k]] = captures.at(k);
      for (int k = 0; k < graph.input_size(); ++k) scope[graph.input(k).name()] = inputs[k];
      return ImportGraph(graph, std::move(scope), possible);
    };
    return subgraph;
  }

  // The body of a standard operator, for the types and attributes of one node.
  const onnx::FunctionProto& StandardBody(const onnx::NodeProto& proto, const OnnxNode& node,
                                          Frame& callee) const {
    const onnx::OpSchema* schema = FindFunctionSchema(proto, node.version);
    if (schema == nullptr) Unsupported("unsupported operator ", node.name);
    onnx::NodeProto resolved = proto;
    resolved.clear_attribute();
    for (const auto& [name, attribute] : callee.arguments_) {
      if (!schema->attributes().contains(name)) Unsupported(node.name, " has no attribute ", name);
      (*resolved.add_attribute() = *attribute).set_name(name);
    }
    for (const auto& [name, attribute] : schema->attributes()) {
      if (attribute.default_value.has_type())
        callee.arguments_.emplace(name, &attribute.default_value);
    }
    callee.in_standard_body_ = true;
    if (schema->HasFunction()) {
      if (const onnx::FunctionProto* body = schema->GetFunction(node.version)) return *body;
    }
    std::vector<onnx::TypeProto> types;
    for (const Value& input : node.call.inputs) types.push_back(ToProto(input));
    onnx::FunctionProto& body = source_.NewFunction();
    try {
      if (schema->BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(resolved, types),
                                                body, node.version))
        return body;
    } catch (const std::exception& error) {
      Fail("ONNX cannot expand it: ", error.what());
    }
    Fail("ONNX cannot expand it for these inputs and attributes");
  }

  std::vector<Value> CallFunction(const onnx::NodeProto& proto, const OnnxNode& node) const {
    if (depth_ >= kDeepestCall)
      Fail("functions are recursive, or nested more than ", kDeepestCall, " deep");
    Frame callee = *this;
    ++callee.depth_;
    callee.arguments_ = AttributesOf(proto);
    for (const auto& [name, attribute] : callee.arguments_) {
      if (attribute->has_g() && !FreeNames(attribute->g()).empty())
        Unsupported("the graph '", name, "' is passed to a function, so it cannot capture values");
    }
    const onnx::FunctionProto* local = FindLocalFunction(source_.model(), proto);
    const onnx::FunctionProto& function =
        local != nullptr ? *local : StandardBody(proto, node, callee);
    for (const onnx::AttributeProto& fallback : function.attribute_proto())
      callee.arguments_.emplace(fallback.name(), &fallback);
    callee.opsets_ = WithOpsets(opsets_, function.opset_import());

    if (proto.input_size() > function.input_size())
      Fail("expected at most ", function.input_size(), " inputs, not ", proto.input_size());
    Scope scope;
    for (int k = 0; k < function.input_size(); ++k)
      scope[function.input(k)] = node.call.has_input(k) ? node.call.inputs[k] : Value();
    const int count = std::min(function.output_size(), proto.output_size());
    Outputs wanted = {.possible = node.possible_types};
    for (int k = 0; k < count; ++k) {
      if (!proto.output(k).empty()) wanted.names.push_back(function.output(k));
    }
    std::vector<Value> results =
        callee.ImportNodes(InDependencyOrder(function.node()), std::move(scope), wanted);
    for (int k = 0; k < count; ++k) {
      if (proto.output(k).empty()) results.insert(results.begin() + k, Value());
    }
    return results;
  }

  const Source& source_;
  Builder& b_;
  Opsets opsets_;
  std::map<std::string, const onnx::AttributeProto*> arguments_;
  int depth_ = 0;
  bool in_standard_body_ = false;
  std::shared_ptr<int> copies_ = std::make_shared<int>(0);
};

}  // namespace

std::vector<Value> ImportMainGraph(const Source& source, Builder& b,
                                   const std::map<std::string, Value>& inputs) {
  ops::PossibleTypes possible;  // The outputs of a model need no rank.
  try {
    return Frame(source, b).ImportGraph(source.model().graph(), {inputs.begin(), inputs.end()},
                                        &possible);
  } catch (const ops::NeedsBothOutcomes&) {
    Unsupported("a rank that a loop carries or collects depends on a condition");
  }
}

}  // namespace weft::importer
