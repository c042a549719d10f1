#include "ir/text/parameter_parser.h"

#include "base/error.h"
#include "ir/verifier/verifier.h"

namespace weft::text {

void ParameterParser::SkipType() {
  while (!lexer_.At(",") && !lexer_.At(")") && !lexer_.At("as")) lexer_.SkipGroup();
}

std::vector<std::string> ParameterParser::Declare(const ParseOptions& options, Function& function) {
  const size_t start = lexer_.position();
  lexer_.SkipGroup();
  const size_t length = lexer_.position() - start;
  lexer_.Seek(start);
  std::vector<std::string> fixed;
  for (size_t i = 0; i < length; ++i) {
    if (lexer_.Peek(i).kind != Token::Kind::kWord) continue;
    const auto size = options.dimensions.find(lexer_.Unquote(lexer_.Peek(i)));
    if (size == options.dimensions.end()) continue;
    scope_.symbols[size->first] = size->second;
    fixed.push_back(size->first);
  }
  lexer_.List("(", ")", [&] {
    const Token name = lexer_.Expect(Token::Kind::kValue, "a value");
    lexer_.Expect(":");
    const size_t type = lexer_.position();
    SkipType();
    const std::string label =
        lexer_.Accept("as") ? lexer_.ExpectString() : std::string(name.text.substr(1));
    lexer_.Seek(type);
    exprs_.Define(name, DeclareItem(label, options, function));
    if (lexer_.Accept("as")) lexer_.Next();
  });
  // Tensors come first, since their types can only have symbols that are bound on entry.
  const size_t end = lexer_.position();
  for (const auto& [position, index] : shape_values_) {
    lexer_.Seek(position);
    MatchShapeValue(function.body.parameters[index], function.parameter_names[index]);
  }
  lexer_.Seek(end);
  return fixed;
}

Item ParameterParser::DeclareItem(const std::string& name, const ParseOptions& options,
                                  Function& function) {
  const Lexer::Nesting nesting(lexer_);
  const Token start = lexer_.Peek();
  if (lexer_.At("(")) {
    std::vector<Item> items;
    lexer_.List("(", ")", [&] {
      items.push_back(DeclareItem(absl::StrCat(name, ".", items.size()), options, function));
    });
    return lexer_.Blame(start, [&] { return Item::Tuple(std::move(items)); });
  }
  Type type;
  if (lexer_.Accept("shape")) {
    shape_values_.emplace_back(lexer_.position(), function.parameter_names.size());
    int64_t rank = 0;
    lexer_.List("[", "]", [&] {
      while (!lexer_.At(",") && !lexer_.At("]")) lexer_.SkipGroup();
      ++rank;
    });
    type = {DType::kI64, {rank}};
  } else {
    type = DeclareType(name, options);
  }
  function.parameter_names.push_back(name);
  return {lexer_.Blame(start, [&] { return function.body.parameters.emplace_back(type); })};
}

Type ParameterParser::DeclareType(const std::string& name, const ParseOptions& options) {
  const auto given = options.input_types.find(name);
  if (given != options.input_types.end()) return MatchTensor(given->second, name);
  if (!AtOpenType()) return exprs_.ParseType(/*may_bind=*/true);
  const Token start = lexer_.Next();
  const DType dtype = ParseDType(start.text).value_or(DType::kF32);
  if (!options.inputs_only) {
    lexer_.FailAt(start, "input '", name, "' needs a type, as from --shape=", name, "=2x3x", dtype,
                  "; a function that only others call can be private instead");
  }
  if (lexer_.Peek(1).text == "*") {
    lexer_.SkipGroup();
  } else {
    lexer_.List("[", "]", [&] { exprs_.ParseDimension(/*may_bind=*/true); });
  }
  return {.dtype = dtype, .has_rank = false};
}

void ParameterParser::Bind(const std::vector<Item>& arguments) {
  const Token start = lexer_.Peek();
  size_t count = 0;
  lexer_.List("(", ")", [&] {
    const Token name = lexer_.Expect(Token::Kind::kValue, "a value");
    lexer_.Expect(":");
    if (count == arguments.size()) lexer_.FailAt(name, name.text, " has no argument");
    exprs_.Define(name, arguments[count]);
    MatchItem(arguments[count++], std::string(name.text));
    if (lexer_.Accept("as")) lexer_.ExpectString();
  });
  if (count < arguments.size()) {
    lexer_.FailAt(start, "the function takes ", count, " arguments, not ", arguments.size());
  }
}

void ParameterParser::MatchItem(const Item& item, const std::string& name) {
  const Lexer::Nesting nesting(lexer_);
  const Token start = lexer_.Peek();
  if (lexer_.At("(") != item.is_tuple) {
    lexer_.FailAt(start, name, item.is_tuple ? " cannot be a tuple" : " must be a tuple");
  }
  if (item.is_tuple) {
    size_t count = 0;
    lexer_.List("(", ")", [&] {
      if (count == item.items.size()) lexer_.FailAt(start, name, " has only ", count, " items");
      MatchItem(item.items[count], absl::StrCat(name, "[", count, "]"));
      ++count;
    });
    if (count < item.items.size()) lexer_.FailAt(start, name, " has more than ", count, " items");
  } else if (lexer_.Accept("shape")) {
    MatchShapeValue(item.value, name);
  } else if (!lexer_.At("sequence") && !lexer_.At("optional")) {
    MatchTensor(item.value.type(), name);
  } else if (const Type type = exprs_.ParseType(/*may_bind=*/false);
             !MayFlow(item.value.type(), type)) {
    lexer_.FailAt(start, name, " cannot be ", item.value.type().ToString());
  }
}

void ParameterParser::MatchShapeValue(const Value& value, const std::string& name) {
  const Value sizes = lexer_.Blame(lexer_.Peek(), [&] {
    return WithContext(name, [&] { return builder_.Call("tensor_to_shape", {value}); });
  });
  MatchDimensions(builder_.ReadIndices(sizes), name);
}

Type ParameterParser::MatchTensor(Type actual, const std::string& name) {
  const Token start = lexer_.Next();
  if (!actual.is_tensor() || (start.text != "?" && ParseDType(start.text) != actual.dtype)) {
    lexer_.FailAt(start, name, " must be ", start.text == "?" ? "a tensor" : start.text, ", not ",
                  actual.is_tensor() ? std::string(Name(actual.dtype)) : actual.ToString());
  }
  if (lexer_.Peek(1).text != "*") {
    actual.shape = MatchDimensions(std::move(actual.shape), name);
    return actual;
  }
  for (const char* token : {"[", "*", "]"}) lexer_.Expect(token);
  for (Expr& size : actual.shape) {
    if (!size.defined()) size = builder_.NewSymbol();
  }
  return actual;
}

Shape ParameterParser::MatchDimensions(Shape actual, const std::string& name) {
  const Token start = lexer_.Peek();
  const auto refuse = [&] { lexer_.FailAt(start, name, " cannot have rank ", actual.size()); };
  size_t axis = 0;
  lexer_.List("[", "]", [&] {
    if (axis == actual.size()) refuse();
    Expr& size = actual[axis];
    if (!size.defined()) {
      size = exprs_.ParseDimension(/*may_bind=*/true);
    } else if (exprs_.AtNewSymbol()) {
      scope_.symbols[lexer_.ExpectName()] = size;
    } else {
      const Expr wanted = exprs_.ParseDimension(/*may_bind=*/false);
      lexer_.Blame(start, [&] {
        builder_.RequireEqual(size, wanted,
                              absl::StrCat("dimension ", axis, " of ", name, " and of its type"));
      });
    }
    ++axis;
  });
  if (axis < actual.size()) refuse();
  return actual;
}

}  // namespace weft::text
