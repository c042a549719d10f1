#ifndef WEFT_IR_TEXT_EXPR_PARSER_H_
#define WEFT_IR_TEXT_EXPR_PARSER_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/expr.h"
#include "ir/graph.h"
#include "ir/stmt.h"
#include "ir/text/lexer.h"
#include "ir/value.h"

namespace weft::text {

// A value, or a tuple of items. Only the text has tuples: the IR sees their values.
struct Item {
  Value value;
  std::vector<Item> items;
  bool is_tuple = false;
  size_t weight = 1;  // The number of items in it, at any depth.

  // Fails past a limit, since each of a few lines could double a tuple.
  static Item Tuple(std::vector<Item> items);
};

// The names that are visible at one place.
struct Scope {
  // Binds `name`, and returns its symbol.
  Expr AddSymbol(const std::string& name, bool is_signed = false);

  // If set, it names symbols, so that those of a called function differ from all its caller's.
  std::function<std::string()> unused_name;
  absl::flat_hash_map<std::string_view, Item> tuples;
  absl::flat_hash_map<std::string_view, Value> literals;
  absl::flat_hash_map<std::string_view, Value> values;
  absl::flat_hash_map<std::string, Expr> symbols;
  absl::flat_hash_map<std::string, Expr> variables;  // Axes, locals and lets.
};

// Reads expressions, and the types, literals and attributes that they make up.
class ExprParser {
 public:
  ExprParser(Lexer& lexer, Scope& scope) : lexer_(lexer), scope_(scope) {}

  Expr ParseExpr(int precedence = 0);
  // Converts a constant or an index, and refuses any other type.
  Expr ParseExprOf(DType type);
  // "%0[i, j if mask]". The value is left undefined.
  Store ParseAccess();
  // With `may_bind`, an unknown name that is a whole dimension becomes a symbol.
  Type ParseType(bool may_bind);
  Expr ParseDimension(bool may_bind);
  // Whether a whole dimension lies ahead that is an unknown name.
  bool AtNewSymbol() const;
  // A name, a literal, or _ for an absent value.
  Value ParseValue();
  // The same, or a tuple, or one of its items.
  Item ParseItem();
  Value ParseLiteral();
  Attribute ParseAttribute();

  // "%0: f32[n]", which becomes visible at once.
  Value ParseDeclaration(bool may_bind);
  void Define(const Token& name, const Value& value);
  void Define(const Token& name, const Item& item);

 private:
  Expr ParseUnary();
  Expr ParseCall();
  Item ParseNamedItem();
  Tensor ParseStrings(const Token& start, const std::vector<int64_t>& shape);
  DType ParseDType();
  // The number of tokens in the number or truth value ahead, if there is one.
  int ScalarLength() const;
  // Without a type, a whole number is an index and any other an f64.
  Scalar ParseScalar(std::optional<DType> type);
  int DepthOf(const Expr& expr);

  Lexer& lexer_;
  Scope& scope_;
  absl::flat_hash_map<Expr, int> depths_;
};

}  // namespace weft::text

#endif  // WEFT_IR_TEXT_EXPR_PARSER_H_
