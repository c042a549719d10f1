#ifndef WEFT_IR_TEXT_PARAMETER_PARSER_H_
#define WEFT_IR_TEXT_PARAMETER_PARSER_H_

#include <string>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "ir/text/expr_parser.h"
#include "ir/text/lexer.h"
#include "ir/text/parser.h"

namespace weft::text {

// Reads a function's list of parameters, whose types are patterns: they may leave the element type
// or the rank open, and their new symbols take the sizes of the arguments.
class ParameterParser {
 public:
  ParameterParser(Lexer& lexer, Scope& scope, ExprParser& exprs, Builder& builder)
      : lexer_(lexer), scope_(scope), exprs_(exprs), builder_(builder) {}

  // Makes the parameters of `function`, with one for each value in a tuple. Returns the names in
  // `options.dimensions` that they have.
  std::vector<std::string> Declare(const ParseOptions& options, Function& function);
  // Gives the parameters' names to the arguments of a call.
  void Bind(const std::vector<Item>& arguments);

 private:
  bool AtOpenType() const { return lexer_.At("?") || lexer_.Peek(2).text == "*"; }
  void SkipType();
  Item DeclareItem(const std::string& name, const ParseOptions& options, Function& function);
  Type DeclareType(const std::string& name, const ParseOptions& options);
  void MatchItem(const Item& item, const std::string& name);
  void MatchShapeValue(const Value& value, const std::string& name);
  // These fill the undefined dimensions of `actual`.
  Type MatchTensor(Type actual, const std::string& name);
  Shape MatchDimensions(Shape actual, const std::string& name);

  Lexer& lexer_;
  Scope& scope_;
  ExprParser& exprs_;
  Builder& builder_;
  // For each parameter that is a shape: where its sizes are written, and its index.
  std::vector<std::pair<size_t, size_t>> shape_values_;
};

}  // namespace weft::text

#endif  // WEFT_IR_TEXT_PARAMETER_PARSER_H_
