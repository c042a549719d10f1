#include "importer/mlir/translate.h"

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "importer/mlir/cursor.h"
#include "importer/mlir/values.h"
#include "onnx/defs/schema.h"
#include "ops/standard.h"

namespace weft::mlir {
namespace {

constexpr char kLocalDomain[] = "mlir.func";
constexpr int kMostResults = 1 << 16;
// The first in which an initializer need not be an input.
constexpr int kDefaultIrVersion = 4;

class Translator {
 public:
  Translator(std::string_view text, onnx::ModelProto& model) : in_(text), model_(model) {}

  void Translate() {
    if (in_.At("ML\xefR")) in_.FailHere("this is MLIR's bytecode; convert it to text");
    model_.set_ir_version(kDefaultIrVersion);
    int open_modules = 0;
    while (!in_.AtEnd() || open_modules > 0) {
      if (in_.Accept("module") || in_.Accept("builtin.module")) {
        if (in_.Accept("@")) in_.WordOrString("a name");
        if (in_.Accept("attributes")) in_.SkipBrackets();
        in_.Expect("{");
        ++open_modules;
      } else if (open_modules > 0 && in_.Accept("}")) {
        --open_modules;
      } else if (in_.At("{-#")) {
        values_.ParseResources();
      } else if (in_.Accept("#")) {
        in_.Word("an alias");
        in_.Expect("=");
        if (!in_.At("loc")) RefuseOperation();
      } else if (in_.Accept("func.func")) {
        ParseFunction();
      } else {
        RefuseOperation();
      }
      SkipLocation();
    }
    if (!model_.has_graph()) in_.FailHere("there is no public func.func");
    values_.RequireAllResources();
  }

 private:
  [[noreturn]] void RefuseOperation() {
    const std::string place = in_.Place();
    in_.Accept("#");
    const std::string name = in_.WordOrString("an operation");
    Unsupported(place, ": unsupported operation '", name, "' of the dialect '",
                name.substr(0, name.find('.')),
                R"('; Weft reads the torch.operator "onnx.*" form that iree-import-onnx writes)");
  }

  void SkipLocation() {
    if (in_.Accept("loc")) in_.SkipBrackets();
  }

  std::string ParseValueName() {
    in_.Expect("%");
    return absl::StrCat("%", in_.Word("the name of a value"));
  }

  static std::string ResultName(const std::string& group, std::string_view number) {
    return number == "0" ? group : absl::StrCat(group, "#", number);
  }

  std::string ParseUse() {
    const Cursor start = in_;
    std::string name = ParseValueName();
    if (in_.Accept("#")) name = ResultName(name, in_.Digits());
    const auto found = names_.find(name);
    if (found == names_.end()) start.FailHere(name, " is not defined");
    unread_.erase(name);
    return found->second;
  }

  void ParseParameters(onnx::GraphProto& graph, bool is_public) {
    in_.List("(", ")", [&] {
      const std::string name = ParseValueName();
      in_.Expect(":");
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(names_[name] = is_public ? name.substr(1) : name);
      *input.mutable_type() = values_.ParseType();
      if (in_.At("{")) in_.SkipBrackets();
      SkipLocation();
    });
  }

  std::vector<onnx::TypeProto> ParseTypes() {
    if (!in_.At("(")) return {values_.ParseType()};
    std::vector<onnx::TypeProto> types;
    in_.List("(", ")", [&] {
      types.push_back(values_.ParseType());
      if (in_.At("{")) in_.SkipBrackets();
    });
    return types;
  }

  // Calls `parse_value` with each key of a dictionary that has a value.
  template <typename ParseValue>
  void ParseDictionary(ParseValue parse_value) {
    in_.List("{", "}", [&] {
      const std::string key = in_.WordOrString("the name of an attribute");
      if (in_.Accept("=")) parse_value(key);
    });
  }

  // For an attribute that is not a node's, and so holds no tensor.
  onnx::AttributeProto ParseSetting() {
    onnx::AttributeProto value;
    if (in_.At("{") || in_.At("[")) {
      in_.SkipBrackets();
    } else if (in_.At("dense_resource")) {
      in_.FailExpecting("a number or a string");
    } else {
      values_.ParseAttribute(value);
    }
    return value;
  }

  void ParseFunctionAttribute(const std::string& key, bool is_public) {
    if (key == "torch.onnx_meta.opset_versions") {
      return ParseDictionary(
          [&](const std::string& domain) { opsets_[domain] = ParseSetting().i(); });
    }
    const onnx::AttributeProto value = ParseSetting();
    if (key == "torch.onnx_meta.opset_version") opsets_[""] = value.i();
    if (!is_public) return;
    if (key == "torch.onnx_meta.ir_version") model_.set_ir_version(value.i());
    if (key == "torch.onnx_meta.producer_name") model_.set_producer_name(value.s());
  }

  void ParseFunction() {
    const Cursor start = in_;
    const bool is_public = !in_.Accept("private");
    in_.Accept("public");
    if (is_public && model_.has_graph()) {
      Unsupported(start.Place(), ": only one function may be public");
    }
    onnx::GraphProto& graph =
        is_public ? *model_.mutable_graph()
                  : *google::protobuf::Arena::Create<onnx::GraphProto>(model_.GetArena());
    names_.clear();
    opsets_.clear();
    in_.Expect("@");
    graph.set_name(in_.WordOrString("the name of a function"));
    // Another dialect is better named by its first operation than by a type.
    try {
      ParseParameters(graph, is_public);
      if (in_.Accept("->")) ParseTypes();
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::kUnsupported) RefuseFirstForeignOperation(start);
      throw;
    }
    if (in_.Accept("attributes")) {
      ParseDictionary([&](const std::string& key) { ParseFunctionAttribute(key, is_public); });
    }
    in_.Expect("{");
    ParseBlock(graph, 0);
    if (is_public && !opsets_.contains("")) {
      start.FailHere("the function has no attribute torch.onnx_meta.opset_version");
    }
    NameResults(graph);
    is_public ? AddOpsets(model_) : AddLocalFunction(graph);
  }

  void RefuseFirstForeignOperation(const Cursor& function) {
    in_ = function;
    if (!in_.SkipToNextLine() || !in_.At("%")) return;
    ParseResultNames();
    if (!in_.At("torch.")) RefuseOperation();
  }

  // A value may be returned twice, and its name in MLIR would mean nothing to a caller.
  static void NameResults(onnx::GraphProto& graph) {
    for (int k = 0; k < graph.output_size(); ++k) {
      onnx::NodeProto& node = *graph.add_node();
      node.set_op_type("Identity");
      node.add_input(graph.output(k).name());
      node.add_output(absl::StrCat("output_", k));
      graph.mutable_output(k)->set_name(node.output(0));
    }
  }

  template <typename Proto>
  void AddOpsets(Proto& proto) const {
    for (const auto& [domain, version] : opsets_) {
      onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(version);
    }
  }

  void AddLocalFunction(onnx::GraphProto& graph) {
    onnx::FunctionProto& function = *model_.add_functions();
    function.set_domain(kLocalDomain);
    function.set_name(graph.name());
    for (const auto& input : graph.input()) function.add_input(input.name());
    for (const auto& output : graph.output()) function.add_output(output.name());
    // Within one arena this copies nothing, so tensors that await a resource stay in place.
    function.mutable_node()->Swap(graph.mutable_node());
    AddOpsets(function);
  }

  // Reads operations up to the closing brace.
  void ParseBlock(onnx::GraphProto& graph, int depth) {
    in_.RequireShallow(depth);
    while (!in_.Accept("return") && !in_.Accept("func.return") &&
           !in_.Accept("torch.operator_terminator")) {
      ParseOperation(graph, depth);
      SkipLocation();
    }
    if (in_.At("%")) {
      do {
        graph.add_output()->set_name(ParseUse());
      } while (in_.Accept(","));
      for (int k = 0; k < graph.output_size(); ++k) {
        in_.Expect(k == 0 ? ":" : ",");
        *graph.mutable_output(k)->mutable_type() = values_.ParseType();
      }
    }
    SkipLocation();
    in_.Expect("}");
    DropAbsentResults(graph);
  }

  // An output that ONNX left out has the type none. So has one whose type was not inferred.
  void DropAbsentResults(onnx::GraphProto& graph) {
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      for (std::string& output : *node.mutable_output()) {
        if (unread_.erase(output) > 0 && node.output_size() > 1) output.clear();
      }
    }
  }

  std::vector<std::string> ParseResultNames() {
    std::vector<std::string> names;
    do {
      const std::string group = ParseValueName();
      int count = 1;
      if (in_.Accept(":") &&
          (!absl::SimpleAtoi(in_.Digits(), &count) || count < 1 || count > kMostResults)) {
        in_.FailHere("the number of results must be from 1 to ", kMostResults);
      }
      for (int k = 0; k < count; ++k) names.push_back(ResultName(group, absl::StrCat(k)));
    } while (in_.Accept(","));
    in_.Expect("=");
    return names;
  }

  void ParseOperation(onnx::GraphProto& graph, int depth) {
    if (!in_.At("%")) RefuseOperation();
    const std::string place = absl::StrCat("line ", in_.line());
    const std::vector<std::string> results = ParseResultNames();
    if (in_.Accept("torch.constant.none")) {
      names_[results[0]] = "";
      return;
    }
    onnx::NodeProto& node = *graph.add_node();
    node.set_name(place);
    if (in_.Accept("torch.vtensor.literal")) {
      node.set_op_type("Constant");
      node.add_attribute()->set_name("value");
      in_.Expect("(");
      values_.ParseAttribute(*node.mutable_attribute(0));
      in_.Expect(")");
      in_.Expect(":");
    } else {
      ParseCallee(node);
      ParseOperands(node);
    }
    const Cursor start = in_;
    const std::vector<onnx::TypeProto> types = ParseTypes();
    if (types.size() != results.size()) start.FailHere("expected ", results.size(), " types");
    if (in_.At("{")) ParseRegions(node, depth + 1);
    for (size_t k = 0; k < results.size(); ++k) {
      node.add_output(names_[results[k]] = results[k]);
      if (types[k].value_case() == onnx::TypeProto::VALUE_NOT_SET) unread_.insert(results[k]);
    }
  }

  void ParseCallee(onnx::NodeProto& node) {
    if (in_.Accept("call") || in_.Accept("func.call")) {
      in_.Expect("@");
      node.set_domain(kLocalDomain);
      return node.set_op_type(in_.WordOrString("the name of a function"));
    }
    if (!in_.Accept("torch.operator") || !in_.At("\"onnx.")) RefuseOperation();
    node.set_op_type(in_.String().substr(std::string_view("onnx.").size()));
    node.set_domain(DomainOf(node.op_type()));
  }

  // The text keeps an operator's name but not its domain.
  std::string DomainOf(const std::string& name) const {
    for (const auto& [domain, version] : opsets_) {
      const auto* schema = onnx::OpSchemaRegistry::Schema(name, static_cast<int>(version), domain);
      if (schema != nullptr || StandardOperators().contains(absl::StrCat(domain, ".", name))) {
        return domain;
      }
    }
    const bool is_custom = opsets_.size() == 2 && !StandardOperators().contains(name);
    return is_custom ? opsets_.rbegin()->first : "";
  }

  // From the operands to the arrow before the types of the results.
  void ParseOperands(onnx::NodeProto& node) {
    in_.List("(", ")", [&] { node.add_input(ParseUse()); });
    if (in_.At("{")) {
      ParseDictionary([&](std::string_view key) {
        if (!absl::ConsumePrefix(&key, "torch.onnx.")) in_.FailHere("unknown attribute ", key);
        onnx::AttributeProto& attribute = *node.add_attribute();
        attribute.set_name(std::string(key));
        values_.ParseAttribute(attribute);
      });
    }
    in_.Expect(":");
    ParseTypes();
    in_.Expect("->");
  }

  // Regions come in the alphabetical order of the attributes that held them.
  void ParseRegions(onnx::NodeProto& node, int depth) {
    const std::vector<std::string> names =
        node.op_type() == "If" ? std::vector<std::string>{"else_branch", "then_branch"}
                               : std::vector<std::string>{"body"};
    for (const std::string& name : names) {
      if (name != names[0]) in_.Expect(",");
      in_.Expect("{");
      onnx::AttributeProto& attribute = *node.add_attribute();
      attribute.set_name(name);
      attribute.set_type(onnx::AttributeProto::GRAPH);
      onnx::GraphProto& graph = *attribute.mutable_g();
      graph.set_name(name);
      if (in_.Accept("^")) {
        in_.Word("the name of a block");
        if (in_.At("(")) ParseParameters(graph, /*is_public=*/false);
        in_.Expect(":");
      }
      ParseBlock(graph, depth);
    }
  }

  Cursor in_;
  ValueParser values_{in_};
  onnx::ModelProto& model_;
  // Of the function being read.
  std::map<std::string, int64_t> opsets_;
  std::map<std::string, std::string> names_;  // ONNX's name for each value. Empty for none.
  std::set<std::string> unread_;              // Results of type none that nothing has used.
};

}  // namespace

void TranslateToOnnx(std::string_view text, onnx::ModelProto& model) {
  Translator(text, model).Translate();
}

}  // namespace weft::mlir
