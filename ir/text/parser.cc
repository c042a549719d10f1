#include "ir/text/parser.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/status.h"
#include "ir/builder.h"
#include "ir/text/expr_parser.h"
#include "ir/text/kernel_parser.h"
#include "ir/text/lexer.h"
#include "ir/text/syntax.h"
#include "ir/verifier/verifier.h"

namespace weft {
namespace {

using text::Lexer;
using text::Token;

// Reads one function.
class Parser {
 public:
  Parser(Lexer& lexer, const Registry& registry) : lexer_(lexer), builder_(registry) {}

  Function Parse() {
    const Token start = lexer_.Peek();
    lexer_.Expect("func");
    ReserveSymbols();
    Function function{.name = lexer_.ExpectName()};
    std::vector<Value> parameters;
    lexer_.List("(", ")", [&] {
      const Token name = lexer_.Peek();
      parameters.push_back(exprs_.ParseDeclaration(/*may_bind=*/true));
      function.parameter_names.push_back(ParseLabel(name.text.substr(1)));
    });
    if (lexer_.Accept("defaults")) {
      lexer_.List("(", ")", [&] { function.default_names.push_back(lexer_.ExpectString()); });
    }
    function.body = ParseBody(std::move(parameters), "return", [&] {
      const Token first = lexer_.Peek();
      Value result = ParsePresentValue();
      function.result_names.push_back(ParseLabel(first.kind == Token::Kind::kValue
                                                     ? std::string(first.text.substr(1))
                                                     : absl::StrCat(function.result_names.size())));
      return result;
    });
    lexer_.Blame(start, [&] { OrFail(Verify(function)); });
    return function;
  }

 private:
  struct Output {
    Token name;
    std::optional<Type> type;
  };

  // An operator without types may bind symbols, which must differ from those that come later.
  void ReserveSymbols() {
    Node mentions;
    for (size_t i = 0; lexer_.Peek(i).kind != Token::Kind::kEnd; ++i) {
      const Token& token = lexer_.Peek(i);
      if (token.text == "return") break;
      if (token.text.starts_with('$')) mentions.exprs.push_back(SizeSymbol(lexer_.Unquote(token)));
    }
    builder_.ReserveSymbols({.nodes = {mentions}});
  }

  std::string ParseLabel(std::string_view fallback) {
    return lexer_.Accept("as") ? lexer_.ExpectString() : std::string(fallback);
  }

  Value ParsePresentValue() {
    if (lexer_.At("_")) lexer_.FailExpecting("a value");
    return exprs_.ParseValue();
  }

  template <typename ParseResult>
  Region ParseBody(std::vector<Value> parameters, std::string_view last_word,
                   ParseResult parse_result) {
    const Lexer::Nesting nesting(lexer_);
    return builder_.BuildRegion(std::move(parameters), [&] {
      lexer_.Expect("{");
      while (!lexer_.Accept(last_word)) {
        if (lexer_.At("}")) lexer_.Expect(last_word);
        ParseLine();
      }
      std::vector<Value> results;
      if (!lexer_.At("}")) lexer_.Items([&] { results.push_back(parse_result()); });
      lexer_.Expect("}");
      return results;
    });
  }

  Region ParseRegion(std::string_view keyword) {
    lexer_.Expect(keyword);
    auto outer_values = std::exchange(scope_.values, {});
    auto outer_symbols = scope_.symbols;
    std::vector<Value> parameters;
    lexer_.List("(", ")",
                [&] { parameters.push_back(exprs_.ParseDeclaration(/*may_bind=*/true)); });
    Region region = ParseBody(std::move(parameters), "yield", [&] { return ParsePresentValue(); });
    scope_.values = std::move(outer_values);
    scope_.symbols = std::move(outer_symbols);
    return region;
  }

  void ParseLine() {
    if (lexer_.Accept("const")) {
      const Token name = lexer_.Expect(Token::Kind::kValue, "a name such as @0");
      lexer_.Expect("=");
      const Value literal = exprs_.ParseLiteral();
      const std::string label = ParseLabel("");
      return exprs_.Define(name, literal.constant() != nullptr
                                     ? Value::Constant(*literal.constant(), label)
                                     : literal);
    }
    if (lexer_.At("require") || lexer_.At("assume")) return Append(ParseCheck());
    if (lexer_.Accept("bind")) return Append(ParseBind());

    std::vector<Output> outputs;
    if (lexer_.Peek().kind == Token::Kind::kValue) {
      lexer_.Items([&] {
        Output output{lexer_.Expect(Token::Kind::kValue, "a value")};
        if (lexer_.Accept(":")) output.type = exprs_.ParseType(/*may_bind=*/true);
        outputs.push_back(std::move(output));
      });
      lexer_.Expect("=");
    }
    if (text::AtKernel(lexer_)) return Append(ParseKernel(outputs));
    Node node;
    if (lexer_.Accept("if")) {
      node = {.kind = Node::Kind::kIf, .exprs = {exprs_.ParseExprOf(DType::kBool)}};
      lexer_.Expect("with");
      node.inputs = ParseInputs();
      node.regions.push_back(ParseRegion("then"));
      node.regions.push_back(ParseRegion("else"));
    } else if (lexer_.Accept("loop")) {
      node = {.kind = Node::Kind::kLoop, .inputs = ParseInputs()};
      node.regions.push_back(ParseRegion("do"));
    } else if (lexer_.Accept("builtin")) {
      node = ParseCall(Node::Kind::kBuiltin);
    } else {
      return ParseOperator(outputs);
    }
    node.outputs = DefineAll(outputs);
    Append(std::move(node));
  }

  std::vector<std::string> ParseLocations() {
    std::vector<std::string> locations;
    if (lexer_.Accept("at")) lexer_.Items([&] { locations.push_back(lexer_.ExpectString()); });
    return locations;
  }

  void Append(Node node) {
    node.locations = ParseLocations();
    builder_.Append(std::move(node));
  }

  std::vector<Value> DefineAll(const std::vector<Output>& outputs) {
    std::vector<Value> values;
    for (const Output& output : outputs) {
      if (!output.type) lexer_.FailAt(output.name, output.name.text, " needs a type");
      exprs_.Define(output.name, values.emplace_back(*output.type));
    }
    return values;
  }

  std::vector<Value> ParseInputs() {
    std::vector<Value> inputs;
    lexer_.List("(", ")", [&] { inputs.push_back(exprs_.ParseValue()); });
    return inputs;
  }

  Node ParseCheck() {
    Node node{.kind = lexer_.Next().text == "require" ? Node::Kind::kRequire : Node::Kind::kAssume,
              .exprs = {exprs_.ParseExprOf(DType::kBool)}};
    lexer_.Expect(",");
    node.name = lexer_.ExpectString();
    while (lexer_.Accept(",")) node.exprs.push_back(exprs_.ParseExpr());
    return node;
  }

  Node ParseBind() {
    Node node{.kind = Node::Kind::kBind};
    lexer_.Items([&] {
      const auto make = lexer_.Accept("signed") ? SignedSymbol : SizeSymbol;
      node.exprs.push_back(make(lexer_.ExpectName()));
    });
    lexer_.Expect("=");
    node.inputs = {ParsePresentValue()};
    for (const Expr& symbol : node.exprs) scope_.symbols[symbol.name()] = symbol;
    return node;
  }

  Node ParseKernel(const std::vector<Output>& outputs) {
    const Token start = lexer_.Peek();
    const std::vector<Value> declared = DefineAll(outputs);
    Node node = KernelNode(text::ParseKernel(lexer_, scope_, exprs_), {});
    if (!std::ranges::is_permutation(node.outputs, declared)) {
      lexer_.FailAt(start, "a kernel writes all of its outputs, and nothing else but scratch");
    }
    return node;
  }

  Node ParseCall(Node::Kind kind) {
    Node node{.kind = kind, .name = lexer_.ExpectName(), .inputs = ParseInputs()};
    if (!lexer_.At("{")) return node;
    lexer_.List("{", "}", [&] {
      const Token start = lexer_.Peek();
      const std::string name = lexer_.ExpectName();
      lexer_.Expect("=");
      if (!node.attributes.emplace(name, exprs_.ParseAttribute()).second) {
        lexer_.FailAt(start, "attribute ", start.text, " is given twice");
      }
    });
    return node;
  }

  void ParseOperator(const std::vector<Output>& outputs) {
    const Token start = lexer_.Peek();
    Node node = ParseCall(Node::Kind::kOperator);
    node.locations = ParseLocations();
    const auto call = [&] {
      return lexer_.Blame(start, [&] {
        return builder_.CallAll(node.name,
                                {node.inputs, node.attributes, static_cast<int>(outputs.size())});
      });
    };
    if (std::ranges::none_of(outputs, [](const Output& o) { return o.type.has_value(); })) {
      builder_.SetLocation(node.locations.empty() ? "" : node.locations[0]);
      const std::vector<Value> results = call();
      builder_.SetLocation("");
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (results[i].defined()) exprs_.Define(outputs[i].name, results[i]);
      }
      return;
    }
    // With types, the node stays exactly as written, and the definition only checks them.
    const std::vector<Value> inferred = builder_.BuildRegion({}, call).results;
    node.outputs = DefineAll(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (inferred[i].defined() && !MayFlow(inferred[i].type(), *outputs[i].type)) {
        lexer_.FailAt(outputs[i].name, node.name, " gives ", inferred[i].type().ToString(),
                      ", not ", outputs[i].type->ToString());
      }
    }
    builder_.Append(std::move(node));
  }

  Lexer& lexer_;
  Builder builder_;
  text::Scope scope_;
  text::ExprParser exprs_{lexer_, scope_};
};

}  // namespace

absl::StatusOr<Module> ParseModule(std::string_view text, std::string_view file_name,
                                   const Registry& registry) {
  return Catch([&] {
    Lexer lexer(text, file_name);
    lexer.Expect("weft");
    const Token version = lexer.Expect(Token::Kind::kNumber, "a version");
    if (version.text != absl::StrCat(text::kVersion)) {
      lexer.FailAt(version, "the text has version ", version.text, ", and this Weft reads version ",
                   text::kVersion);
    }
    Module module;
    while (lexer.Accept("metadata")) {
      const std::string key = lexer.ExpectString();
      lexer.Expect("=");
      module.metadata[key] = lexer.ExpectString();
    }
    do {
      const Token start = lexer.Peek();
      Function function = Parser(lexer, registry).Parse();
      if (std::ranges::count(module.functions, function.name, &Function::name) > 0) {
        lexer.FailAt(start, "function ", function.name, " is already defined");
      }
      module.functions.push_back(std::move(function));
    } while (lexer.Peek().kind != Token::Kind::kEnd);
    return module;
  });
}

}  // namespace weft
