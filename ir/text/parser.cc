#include "ir/text/parser.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/error.h"
#include "base/status.h"
#include "ir/builder.h"
#include "ir/host_call.h"
#include "ir/text/expr_parser.h"
#include "ir/text/kernel_parser.h"
#include "ir/text/lexer.h"
#include "ir/text/parameter_parser.h"
#include "ir/text/syntax.h"
#include "ir/verifier/verifier.h"

namespace weft {
namespace {

using text::Item;
using text::Lexer;
using text::Token;

// Calls are inlined, so a few lines could ask for any number of them.
constexpr int kMostCalls = 10000;

// What the functions of one text share.
struct Program {
  struct Entry {
    size_t parameters;  // The position of the list.
    bool is_being_read = false;
  };

  Lexer lexer;
  const ParseOptions& options;
  std::map<std::string, Entry> functions;
  int calls = 0;
  std::set<std::string> fixed_dimensions;
};

// Adds the values in `item`, with names such as "pair.0".
void Flatten(const Item& item, const std::string& name, std::vector<Value>& values,
             std::vector<std::string>& names) {
  if (!item.is_tuple) {
    values.push_back(item.value);
    names.push_back(name);
  }
  for (size_t i = 0; i < item.items.size(); ++i) {
    Flatten(item.items[i], absl::StrCat(name, ".", i), values, names);
  }
}

// Reads one function, starting at its parameters.
class Parser {
 public:
  Parser(Program& program, Builder& builder) : program_(program), builder_(builder) {}

  Function ParsePublic(const std::string& name) {
    ReserveSymbols();
    Function function{.name = name};
    Region body = builder_.BuildRegion({}, [&] {
      for (const std::string& fixed : parameters_.Declare(program_.options, function)) {
        program_.fixed_dimensions.insert(fixed);
      }
      function.default_names = ParseDefaults();
      std::vector<Value> results;
      if (program_.options.inputs_only) return results;
      size_t count = 0;
      ParseBody("return", [&] {
        const Token first = lexer_.Peek();
        const bool is_named = first.kind == Token::Kind::kValue && lexer_.Peek(1).text != "[";
        const Item result = ParsePresentItem();
        const std::string label =
            ParseLabel(is_named ? std::string(first.text.substr(1)) : absl::StrCat(count));
        Flatten(result, label, results, function.result_names);
        ++count;
      });
      return results;
    });
    body.parameters = std::move(function.body.parameters);
    function.body = std::move(body);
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

  Item ParsePresentItem() {
    if (lexer_.At("_")) lexer_.FailExpecting("a value");
    return exprs_.ParseItem();
  }

  std::vector<std::string> ParseDefaults() {
    std::vector<std::string> names;
    if (lexer_.Accept("defaults")) {
      lexer_.List("(", ")", [&] { names.push_back(lexer_.ExpectString()); });
    }
    return names;
  }

  template <typename ParseResult>
  void ParseBody(std::string_view last_word, ParseResult parse_result) {
    const Lexer::Nesting nesting(lexer_);
    lexer_.Expect("{");
    while (!lexer_.Accept(last_word)) {
      if (lexer_.At("}")) lexer_.Expect(last_word);
      ParseLine();
    }
    if (!lexer_.At("}")) lexer_.Items(parse_result);
    lexer_.Expect("}");
  }

  Region ParseRegion(std::string_view keyword) {
    lexer_.Expect(keyword);
    auto outer_values = std::exchange(scope_.values, {});
    auto outer_tuples = std::exchange(scope_.tuples, {});
    auto outer_symbols = scope_.symbols;
    std::vector<Value> parameters;
    lexer_.List("(", ")",
                [&] { parameters.push_back(exprs_.ParseDeclaration(/*may_bind=*/true)); });
    Region region = builder_.BuildRegion(std::move(parameters), [&] {
      std::vector<Value> results;
      ParseBody("yield", [&] { results.push_back(ParsePresentValue()); });
      return results;
    });
    scope_.values = std::move(outer_values);
    scope_.tuples = std::move(outer_tuples);
    scope_.symbols = std::move(outer_symbols);
    return region;
  }

  // Appends the function's nodes to its caller's. Several results make a tuple.
  Item ParseAsCalled(const std::vector<Item>& arguments) {
    scope_.unused_name = [this] { return builder_.NewSymbol().name(); };
    parameters_.Bind(arguments);
    ParseDefaults();
    std::vector<Item> results;
    ParseBody("return", [&] {
      results.push_back(ParsePresentItem());
      ParseLabel("");
    });
    return results.size() == 1 ? results[0] : Item::Tuple(results);
  }

  Item ParseFunctionCall() {
    const Token name = lexer_.Peek();
    const auto found = program_.functions.find(lexer_.ExpectName());
    if (found == program_.functions.end()) lexer_.FailAt(name, "there is no function ", name.text);
    Program::Entry& callee = found->second;
    if (callee.is_being_read) lexer_.FailAt(name, name.text, " calls itself; use a loop");
    if (++program_.calls > kMostCalls) {
      lexer_.FailAt(name, "there are more calls than the limit of ", kMostCalls);
    }
    std::vector<Item> arguments;
    lexer_.List("(", ")", [&] { arguments.push_back(ParsePresentItem()); });
    return Located(name, ParseLocations(), [&] {
      const size_t resume = lexer_.position();
      lexer_.Seek(callee.parameters);
      callee.is_being_read = true;
      Item result = Parser(program_, builder_).ParseAsCalled(arguments);
      callee.is_being_read = false;
      lexer_.Seek(resume);
      return result;
    });
  }

  // Runs `build`, whose nodes and errors then name the place `start`.
  template <typename Build>
  std::invoke_result_t<Build> Located(const Token& start, const std::vector<std::string>& given,
                                      Build build) {
    const std::string outer = builder_.location();
    const absl::Cleanup restore = [&] { builder_.SetLocation(outer); };
    if (!given.empty()) {
      builder_.SetLocation(given[0]);
    } else if (program_.options.locates_calls) {
      builder_.SetLocation(lexer_.Place(start) + (outer.empty() ? "" : " called at " + outer));
    }
    return lexer_.Blame(start, build);
  }

  // Several names take a tuple apart.
  void Assign(const std::vector<Output>& outputs, const Item& item) {
    if (outputs.size() > 1 && outputs.size() != item.items.size()) {
      lexer_.FailAt(outputs[0].name, "there are ", outputs.size(), " names for ",
                    item.is_tuple ? item.items.size() : 1, " values");
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Token& name = outputs[i].name;
      if (outputs[i].type) lexer_.FailAt(name, name.text, " takes its type from its value");
      exprs_.Define(name, outputs.size() == 1 ? item : item.items[i]);
    }
  }

  // An operator may have the same name.
  bool AcceptBeforeName(std::string_view keyword) {
    return lexer_.Peek(1).kind == Token::Kind::kWord && lexer_.Accept(keyword);
  }

  bool AtItem() const {
    return lexer_.Peek().kind == Token::Kind::kValue || lexer_.At("(") ||
           lexer_.Peek(1).text == "[";
  }

  void ParseHostCall(const std::vector<Output>& outputs) {
    const bool is_pure = AcceptBeforeName("pure");
    const Token start = lexer_.Peek();
    const std::string name = lexer_.ExpectName();
    const std::vector<Value> inputs = ParseInputs();
    const Node node = HostCallNode(name, is_pure, inputs, DefineAll(outputs));
    Located(start, ParseLocations(), [&] { builder_.Append(node); });
  }

  void ParseLine() {
    const Token start = lexer_.Peek();
    if (lexer_.Accept("const")) {
      const Token name = lexer_.Expect(Token::Kind::kValue, "a name such as @0");
      lexer_.Expect("=");
      const Value literal = exprs_.ParseLiteral();
      const std::string label = ParseLabel("");
      return exprs_.Define(name, literal.constant() != nullptr
                                     ? Value::Constant(*literal.constant(), label)
                                     : literal);
    }
    if (lexer_.At("require") || lexer_.At("assume")) return Append(start, ParseCheck());
    if (lexer_.Accept("bind")) return Append(start, ParseBind());

    std::vector<Output> outputs;
    if (lexer_.Peek().kind == Token::Kind::kValue) {
      lexer_.Items([&] {
        Output output{lexer_.Expect(Token::Kind::kValue, "a value")};
        if (lexer_.Accept(":")) output.type = exprs_.ParseType(/*may_bind=*/true);
        outputs.push_back(std::move(output));
      });
      lexer_.Expect("=");
    }
    if (text::AtKernel(lexer_)) return Append(start, ParseKernel(outputs));
    if (AcceptBeforeName("call")) return Assign(outputs, ParseFunctionCall());
    if (AcceptBeforeName("host")) return ParseHostCall(outputs);
    if (!outputs.empty() && AtItem()) return Assign(outputs, exprs_.ParseItem());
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
    Append(start, std::move(node));
  }

  std::vector<std::string> ParseLocations() {
    std::vector<std::string> locations;
    if (lexer_.Accept("at")) lexer_.Items([&] { locations.push_back(lexer_.ExpectString()); });
    return locations;
  }

  void Append(const Token& start, Node node) {
    node.locations = ParseLocations();
    Located(start, node.locations, [&] { builder_.Append(std::move(node)); });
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
    std::vector<std::pair<std::string, bool>> names;
    lexer_.Items([&] {
      const bool is_signed = lexer_.Accept("signed");
      names.emplace_back(lexer_.ExpectName(), is_signed);
    });
    lexer_.Expect("=");
    Node node{.kind = Node::Kind::kBind, .inputs = {ParsePresentValue()}};
    for (const auto& [name, is_signed] : names) {
      node.exprs.push_back(scope_.AddSymbol(name, is_signed));
    }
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
      return builder_.CallAll(node.name,
                              {node.inputs, node.attributes, static_cast<int>(outputs.size())});
    };
    if (std::ranges::none_of(outputs, [](const Output& o) { return o.type.has_value(); })) {
      const std::vector<Value> results = Located(start, node.locations, call);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (results[i].defined()) exprs_.Define(outputs[i].name, results[i]);
      }
      return;
    }
    // With types, the node stays exactly as written, and the definition only checks them.
    const std::vector<Value> inferred =
        lexer_.Blame(start, [&] { return builder_.BuildRegion({}, call).results; });
    node.outputs = DefineAll(outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (inferred[i].defined() && !MayFlow(inferred[i].type(), *outputs[i].type)) {
        lexer_.FailAt(outputs[i].name, node.name, " gives ", inferred[i].type().ToString(),
                      ", not ", outputs[i].type->ToString());
      }
    }
    Located(start, node.locations, [&] { builder_.Append(node); });
  }

  Program& program_;
  Lexer& lexer_ = program_.lexer;
  Builder& builder_;
  text::Scope scope_;
  text::ExprParser exprs_{lexer_, scope_};
  text::ParameterParser parameters_{lexer_, scope_, exprs_, builder_};
};

// Notes where each function is, so that it may be called from before. Returns the first token and
// the name of each public one.
std::vector<std::pair<Token, std::string>> FindFunctions(Program& program) {
  Lexer& lexer = program.lexer;
  std::vector<std::pair<Token, std::string>> found;
  do {
    const Token start = lexer.Peek();
    const bool is_private = lexer.Accept("private");
    lexer.Expect("func");
    const std::string name = lexer.ExpectName();
    if (!program.functions.try_emplace(name, Program::Entry{lexer.position()}).second) {
      lexer.FailAt(start, "function ", name, " is already defined");
    }
    if (!is_private) found.emplace_back(start, name);
    // Brackets that do not match are better reported by reading the function.
    const auto at_next = [&] {
      return lexer.At("}") && (lexer.Peek(1).text == "func" || lexer.Peek(1).text == "private");
    };
    while (lexer.Peek().kind != Token::Kind::kEnd && !at_next()) lexer.Next();
    lexer.Next();
  } while (lexer.Peek().kind != Token::Kind::kEnd);
  if (found.empty()) lexer.FailExpecting("a function that is not private");
  return found;
}

void RequireOptionsUsed(const Program& program, const Module& module) {
  for (const auto& [name, size] : program.options.dimensions) {
    if (!program.options.allow_unknown_dimensions && !program.fixed_dimensions.contains(name)) {
      Fail("the model has no input dimension named '", name, "'");
    }
  }
  for (const auto& [name, type] : program.options.input_types) {
    const auto takes = [&](const Function& f) {
      return std::ranges::count(f.parameter_names, name);
    };
    if (std::ranges::none_of(module.functions, takes)) {
      Fail("the model has no input named '", name, "'");
    }
  }
}

}  // namespace

absl::StatusOr<Module> ParseModule(std::string_view text, std::string_view file_name,
                                   const Registry& registry, const ParseOptions& options) {
  return Catch([&] {
    Program program = {Lexer(text, file_name), options};
    Lexer& lexer = program.lexer;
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
    for (const auto& [start, name] : FindFunctions(program)) {
      Program::Entry& entry = program.functions.at(name);
      lexer.Seek(entry.parameters);
      entry.is_being_read = true;
      Builder builder(registry, Builder::Mode::kKeepOperators, options.assume_shapes);
      module.functions.push_back(Parser(program, builder).ParsePublic(name));
      entry.is_being_read = false;
      if (options.inputs_only) continue;
      if (!lexer.At("private") && lexer.Peek().kind != Token::Kind::kEnd) lexer.Expect("func");
      lexer.Blame(start, [&] { OrFail(Verify(module.functions.back())); });
    }
    WithContext(std::string(file_name), [&] { RequireOptionsUsed(program, module); });
    return module;
  });
}

}  // namespace weft
