#include "ir/text/expr_parser.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/strings/escaping.h"
#include "ir/text/syntax.h"

namespace weft::text {
namespace {

using Kind = Token::Kind;

// Chains of operators and of lets nest without brackets, and passes recurse over them.
constexpr int kMaxExprDepth = 1000;

template <typename T, typename... Base>
std::optional<T> ReadNumber(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<Scalar> ReadScalar(DType type, std::string_view text) {
  if (type == DType::kString) return std::nullopt;
  if (text == "true" || text == "false") return Scalar::FromInt(type, text == "true");
  if (text.starts_with("0x")) {
    const auto bits = ReadNumber<uint64_t>(text.substr(2), 16);
    return bits ? std::optional(Scalar::FromBits(type, *bits)) : std::nullopt;
  }
  if (IsFloat(type)) {
    // Going through a double would round twice.
    const auto narrow = type == DType::kF64 ? std::nullopt : ReadNumber<float>(text);
    const auto value = narrow ? std::optional<double>(*narrow) : ReadNumber<double>(text);
    return value ? std::optional(Scalar::FromDouble(type, *value)) : std::nullopt;
  }
  const std::optional<int64_t> value = type == DType::kU64
                                           ? std::optional<int64_t>(ReadNumber<uint64_t>(text))
                                           : ReadNumber<int64_t>(text);
  if (!value || Scalar::FromInt(type, *value).as_int() != *value) return std::nullopt;
  return Scalar::FromInt(type, *value);
}

template <typename T>
std::optional<Attribute> ListOf(const std::vector<Attribute>& items) {
  std::vector<T> list;
  for (const Attribute& item : items) {
    if (!std::holds_alternative<T>(item)) return std::nullopt;
    list.push_back(std::get<T>(item));
  }
  return list;
}

}  // namespace

Item Item::Tuple(std::vector<Item> items) {
  constexpr size_t kMostItems = 1024;
  Item tuple = {.items = std::move(items), .is_tuple = true};
  for (const Item& item : tuple.items) {
    if (!item.is_tuple && !item.value.defined()) Fail("an item of a tuple cannot be absent");
    tuple.weight += item.weight;
  }
  if (tuple.weight > kMostItems) Fail("a tuple has more items than the limit of ", kMostItems);
  return tuple;
}

Expr Scope::AddSymbol(const std::string& name, bool is_signed) {
  const std::string own = unused_name ? unused_name() : name;
  return symbols[name] = is_signed ? SignedSymbol(own) : SizeSymbol(own);
}

int ExprParser::DepthOf(const Expr& expr) {
  if (const auto entry = depths_.find(expr); entry != depths_.end()) return entry->second;
  int depth = 0;
  for (const Expr& operand : expr.operands()) depth = std::max(depth, DepthOf(operand) + 1);
  return depths_[expr] = depth;
}

Expr ExprParser::ParseExpr(int precedence) {
  Expr left = ParseUnary();
  while (true) {
    if (DepthOf(left) > kMaxExprDepth) {
      lexer_.FailAt(lexer_.Peek(), "the expression is deeper than the limit of ", kMaxExprDepth);
    }
    const auto infix = std::ranges::find(kInfixes, lexer_.Peek().text, &Infix::spelling);
    if (infix == kInfixes.end() || infix->precedence < precedence) return left;
    const Token sign = lexer_.Next();
    Expr right = ParseExpr(infix->precedence + 1);
    if (infix->swapped) std::swap(left, right);
    left = lexer_.Blame(sign, [&] { return Apply(infix->kind, {left, right}); });
    if (infix->negated) left = !left;
  }
}

Expr ExprParser::ParseExprOf(DType type) {
  const Token start = lexer_.Peek();
  const Expr expr = ParseExpr();
  const bool converts = expr.is(ExprKind::kConstant) || expr.type() == DType::kIndex;
  if (expr.type() != type && (!converts || type == DType::kString)) {
    lexer_.FailAt(start, "expected an expression of type ", type, ", not ", expr.type());
  }
  return Cast(type, expr);
}

Expr ExprParser::ParseUnary() {
  const Lexer::Nesting nesting(lexer_);
  const Token start = lexer_.Peek();
  if (ScalarLength() > 0) return Expr(ParseScalar(std::nullopt));
  if (lexer_.Accept("-") || lexer_.Accept("!")) {
    const Expr operand = ParseUnary();
    return lexer_.Blame(start, [&] { return start.text == "-" ? -operand : !operand; });
  }
  if (lexer_.Accept("(")) {
    Expr inner = ParseExpr();
    lexer_.Expect(")");
    return inner;
  }
  if (start.kind == Kind::kValue) {
    const Store place = ParseAccess();
    return lexer_.Blame(start, [&] { return place.buffer(place.indices, place.mask); });
  }
  if (start.kind != Kind::kWord) lexer_.FailExpecting("an expression");
  if (lexer_.Peek(1).text == "(") return ParseCall();
  // A quoted name is always a symbol's.
  if (const auto entry = scope_.variables.find(start.text); entry != scope_.variables.end()) {
    lexer_.Next();
    return entry->second;
  }
  const auto entry = scope_.symbols.find(lexer_.ExpectName());
  if (entry == scope_.symbols.end()) lexer_.FailAt(start, start.text, " is not defined here");
  return entry->second;
}

Expr ExprParser::ParseCall() {
  const Token name = lexer_.Next();
  lexer_.Expect("(");
  const auto finish = [&](auto build) {
    lexer_.Expect(")");
    return lexer_.Blame(name, build);
  };
  if (const auto type = weft::ParseDType(name.text); type && type != DType::kString) {
    const bool is_constant = ScalarLength() > 0 && lexer_.Peek(ScalarLength()).text == ")";
    const Expr operand = is_constant ? Expr(ParseScalar(type)) : ParseExpr();
    return finish([&] { return Cast(*type, operand); });
  }
  if (name.text == "bitcast") {
    const DType type = ParseDType();
    lexer_.Expect(",");
    const Expr operand = ParseExpr();
    return finish([&] { return Bitcast(type, operand); });
  }
  if (name.text == "check") {
    const Expr ok = ParseExprOf(DType::kBool);
    lexer_.Expect(",");
    const Expr culprit = ParseExpr();
    lexer_.Expect(",");
    const std::string message = lexer_.ExpectString();
    return finish([&] { return Check(ok, culprit, message); });
  }
  const std::optional<ExprKind> kind = ParseExprKind(name.text);
  if (!kind || *kind < ExprKind::kSelect) lexer_.FailAt(name, "unknown function ", name.text);
  std::vector<Expr> operands;
  lexer_.Items([&] { operands.push_back(ParseExpr()); });
  return finish([&] { return Apply(*kind, operands); });
}

Store ExprParser::ParseAccess() {
  const Token start = lexer_.Peek();
  if (start.kind != Kind::kValue) lexer_.FailExpecting("a buffer");
  Store place{.buffer = ParseValue()};
  if (!place.buffer.type().is_tensor() || place.buffer.dtype() == DType::kString) {
    lexer_.FailAt(start, "a kernel cannot use ", place.buffer.type().ToString());
  }
  lexer_.Expect("[");
  if (!lexer_.At("]") && !lexer_.At("if")) {
    lexer_.Items([&] { place.indices.push_back(ParseExprOf(DType::kIndex)); });
  }
  if (lexer_.Accept("if")) place.mask = ParseExprOf(DType::kBool);
  lexer_.Expect("]");
  if (std::ssize(place.indices) != place.buffer.rank() && place.indices.size() != 1) {
    lexer_.FailAt(start, start.text, " takes ", place.buffer.rank(), " indices, not ",
                  place.indices.size());
  }
  return place;
}

int ExprParser::ScalarLength() const {
  const int sign = lexer_.At("-") ? 1 : 0;
  const Token& token = lexer_.Peek(sign);
  if (token.kind == Kind::kNumber || token.text == "inf" || token.text == "nan") return sign + 1;
  return lexer_.At("true") || lexer_.At("false") ? 1 : 0;
}

Scalar ExprParser::ParseScalar(std::optional<DType> type) {
  if (ScalarLength() == 0) lexer_.FailExpecting("a number");
  const Token start = lexer_.Peek();
  std::string text = lexer_.Accept("-") ? "-" : "";
  text += lexer_.Next().text;
  if (!type && (text == "true" || text == "false")) type = DType::kBool;
  if (!type) {
    type = text.find_first_not_of("-0123456789") == std::string::npos ? DType::kIndex : DType::kF64;
  }
  const std::optional<Scalar> value = ReadScalar(*type, text);
  if (!value) lexer_.FailAt(start, text, " is not a value of type ", *type);
  return *value;
}

DType ExprParser::ParseDType() {
  const std::optional<DType> type = weft::ParseDType(lexer_.Peek().text);
  if (!type) lexer_.FailExpecting("an element type");
  lexer_.Next();
  return *type;
}

bool ExprParser::AtNewSymbol() const {
  const std::string_view after = lexer_.Peek(1).text;
  return lexer_.Peek().kind == Kind::kWord && (after == "," || after == "]") &&
         !scope_.symbols.contains(lexer_.Unquote(lexer_.Peek()));
}

Expr ExprParser::ParseDimension(bool may_bind) {
  const Token start = lexer_.Peek();
  if (may_bind && AtNewSymbol()) return scope_.AddSymbol(lexer_.ExpectName());
  Expr dim = ParseExprOf(DType::kIndex);
  if (dim.AsInt().value_or(0) < 0) lexer_.FailAt(start, "a dimension cannot be negative");
  return dim;
}

Type ExprParser::ParseType(bool may_bind) {
  const Token start = lexer_.Peek();
  Type type;
  type.is_optional = lexer_.Accept("optional");
  type.is_sequence = lexer_.Accept("sequence");
  type.dtype = ParseDType();
  if (type.dtype == DType::kIndex) lexer_.FailAt(start, "no tensor has the type index");
  lexer_.List("[", "]", [&] {
    if (!type.is_tensor() && type.shape.empty() && lexer_.Accept("*")) {
      type.has_rank = false;
    } else {
      if (!type.has_rank) lexer_.FailAt(start, "a * stands for all the dimensions");
      const bool varies = !type.is_tensor() && lexer_.Accept("?");
      type.shape.push_back(varies ? Expr() : ParseDimension(may_bind && type.is_tensor()));
    }
  });
  if (type.shape.size() > kMaxRank) lexer_.FailAt(start, "the rank is over ", kMaxRank);
  return type;
}

Item ExprParser::ParseNamedItem() {
  const Token name = lexer_.Expect(Kind::kValue, "a value");
  const auto& names = name.text.starts_with('@') ? scope_.literals : scope_.values;
  if (const auto entry = names.find(name.text); entry != names.end()) return {entry->second};
  const auto tuple = scope_.tuples.find(name.text);
  if (tuple == scope_.tuples.end()) lexer_.FailAt(name, name.text, " is not defined here");
  const Item* item = &tuple->second;
  while (item->is_tuple && lexer_.Accept("[")) {
    const Token start = lexer_.Peek();
    const int64_t index = ParseScalar(DType::kI64).as_int();
    if (index < 0 || index >= std::ssize(item->items)) {
      lexer_.FailAt(start, "a tuple of ", item->items.size(), " has no item ", index);
    }
    item = &item->items[index];
    lexer_.Expect("]");
  }
  return *item;
}

Item ExprParser::ParseItem() {
  const Lexer::Nesting nesting(lexer_);
  const Token start = lexer_.Peek();
  if (lexer_.Accept("_")) return {};
  if (weft::ParseDType(start.text)) return {ParseLiteral()};
  if (lexer_.Accept("shape")) {
    Shape sizes;
    lexer_.List("[", "]", [&] { sizes.push_back(ParseDimension(/*may_bind=*/false)); });
    return {Value::Symbolic(DType::kI64, {std::ssize(sizes)}, sizes)};
  }
  if (!lexer_.At("(")) return ParseNamedItem();
  std::vector<Item> items;
  lexer_.List("(", ")", [&] { items.push_back(ParseItem()); });
  return lexer_.Blame(start, [&] { return Item::Tuple(std::move(items)); });
}

Value ExprParser::ParseValue() {
  const Token start = lexer_.Peek();
  const Item item = ParseItem();
  if (item.is_tuple) lexer_.FailAt(start, "a tuple cannot stand here; take an item, as in %t[0]");
  return item.value;
}

Tensor ExprParser::ParseStrings(const Token& start, const std::vector<int64_t>& shape) {
  std::vector<std::string> strings;
  lexer_.List("{", "}", [&] { strings.push_back(lexer_.ExpectString()); });
  return lexer_.Blame(start, [&] {
    const int64_t size = CheckedByteSize(DType::kU8, shape);
    if (size != std::ssize(strings)) Fail("expected ", size, " strings, not ", strings.size());
    Tensor tensor = Tensor::Uninitialized(DType::kString, shape);
    std::ranges::move(strings, tensor.data<std::string>());
    return tensor;
  });
}

Value ExprParser::ParseLiteral() {
  const Token start = lexer_.Peek();
  const Type type = ParseType(/*may_bind=*/false);
  const auto shape = type.is_tensor() ? StaticShape(type.shape) : std::nullopt;
  if (!shape) lexer_.FailAt(start, "a literal is a tensor of static shape");
  if (type.dtype == DType::kString) return Value::Constant(ParseStrings(start, *shape));
  if (lexer_.Accept("base64")) {
    const Token encoded = lexer_.Expect(Kind::kString, "a string");
    std::string bytes;
    if (!absl::Base64Unescape(encoded.text.substr(1, encoded.text.size() - 2), &bytes)) {
      lexer_.FailAt(encoded, "this is not base64");
    }
    return Value::Constant(
        lexer_.Blame(start, [&] { return Tensor::FromPackedBytes(type.dtype, *shape, bytes); }));
  }
  std::vector<Expr> elements;
  lexer_.List("{", "}", [&] {
    if (lexer_.At(".")) lexer_.FailAt(start, "the elements of this constant were left out");
    const std::string_view after = lexer_.Peek(ScalarLength()).text;
    const bool is_number = ScalarLength() > 0 && (after == "," || after == "}");
    elements.push_back(is_number ? Expr(ParseScalar(type.dtype)) : ParseExprOf(type.dtype));
  });
  return lexer_.Blame(start, [&] {
    const int64_t size = CheckedByteSize(DType::kU8, *shape);
    if (size != std::ssize(elements)) Fail("expected ", size, " elements, not ", elements.size());
    return Value::Symbolic(type.dtype, *shape, std::move(elements));
  });
}

Attribute ExprParser::ParseAttribute() {
  const Lexer::Nesting nesting(lexer_);
  const Token start = lexer_.Peek();
  if (start.kind == Kind::kString) return lexer_.ExpectString();
  if (ScalarLength() > 0) {
    const Scalar value = ParseScalar(std::nullopt);
    return IsFloat(value.type()) ? Attribute(value.as_double()) : Attribute(value.as_int());
  }
  const bool floats = lexer_.Accept("floats");
  const bool strings = !floats && lexer_.Accept("strings");
  if (!lexer_.At("[")) {
    const Value literal = ParseLiteral();
    if (literal.constant() == nullptr) lexer_.FailAt(start, "an attribute is a constant");
    return *literal.constant();
  }
  std::vector<Attribute> items;
  lexer_.List("[", "]", [&] { items.push_back(ParseAttribute()); });
  std::optional<Attribute> list;
  if (!floats && !strings) list = ListOf<int64_t>(items);
  if (!list && !strings) list = ListOf<double>(items);
  if (!list) list = ListOf<std::string>(items);
  if (!list) lexer_.FailAt(start, "a list holds only integers, only floats or only strings");
  return *list;
}

Value ExprParser::ParseDeclaration(bool may_bind) {
  const Token name = lexer_.Expect(Kind::kValue, "a value");
  lexer_.Expect(":");
  Value value(ParseType(may_bind));
  Define(name, value);
  return value;
}

void ExprParser::Define(const Token& name, const Value& value) {
  auto& names = name.text.starts_with('@') ? scope_.literals : scope_.values;
  if (name.text.starts_with('@') && !value.is_literal()) {
    lexer_.FailAt(name, "only the name of a constant starts with @");
  }
  if (scope_.tuples.contains(name.text) || !names.try_emplace(name.text, value).second) {
    lexer_.FailAt(name, name.text, " is already defined");
  }
}

void ExprParser::Define(const Token& name, const Item& item) {
  if (!item.is_tuple && !item.value.defined()) lexer_.FailAt(name, name.text, " has no value");
  if (!item.is_tuple) return Define(name, item.value);
  if (name.text.starts_with('@')) lexer_.FailAt(name, "the name of a tuple starts with %");
  if (scope_.values.contains(name.text) || !scope_.tuples.try_emplace(name.text, item).second) {
    lexer_.FailAt(name, name.text, " is already defined");
  }
}

}  // namespace weft::text
