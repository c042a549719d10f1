#ifndef WEFT_IR_TEXT_EXPR_PRINTER_H_
#define WEFT_IR_TEXT_EXPR_PRINTER_H_

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/expr.h"
#include "ir/text/syntax.h"
#include "ir/value.h"

namespace weft::text {

std::string Quoted(std::string_view text);
// Quoted after a $ unless it is plain.
std::string NameText(std::string_view name);
// Without its type, and so that it reads back bit for bit.
std::string ScalarText(Scalar value);

// Writes the expressions of one function, giving each variable a name of its own.
class ExprPrinter {
 public:
  explicit ExprPrinter(std::function<std::string(const Value&)> buffer_name)
      : buffer_name_(std::move(buffer_name)) {}

  std::string Text(const Expr& expr) { return Render(expr).text; }
  std::string List(std::span<const Expr> exprs);
  // "%0[i, j if mask]"
  std::string Access(const Value& buffer, std::span<const Expr> indices, const Expr& mask);
  // "i < n"
  std::string Range(const Expr& axis, const Expr& extent);

  // Until the next call, the parts of `roots` that repeat or are long get names. TakeLets gives
  // the lines that define the names which are new since it was last called.
  void ShareWithin(std::span<const Expr> roots);
  std::vector<std::string> TakeLets() { return std::exchange(lets_, {}); }

  // Frees the names of all variables but `kept`.
  void ForgetVariables(std::span<const Expr> kept = {});

 private:
  struct Phrase {
    std::string text;
    Precedence precedence = kAtom;
  };

  Phrase Render(const Expr& expr);
  Phrase Compose(const Expr& expr);
  Phrase Sum(const Expr& expr);
  Phrase Binary(const Infix& infix, const Expr& expr);
  std::string Operand(const Expr& expr, int precedence);
  std::string VariableName(const Expr& variable);
  std::vector<Expr> OrderedOperands(const Expr& expr);
  std::string SortKey(const Expr& expr);

  std::function<std::string(const Value&)> buffer_name_;
  absl::flat_hash_set<std::string> symbol_names_;
  absl::flat_hash_set<std::string> variable_names_;
  absl::flat_hash_map<Expr, std::string> variables_;
  absl::flat_hash_map<Expr, std::string> sort_keys_;
  absl::flat_hash_map<Expr, int> uses_;
  absl::flat_hash_map<Expr, std::string> shared_;
  std::vector<std::string> lets_;
  int let_count_ = 0;
};

}  // namespace weft::text

#endif  // WEFT_IR_TEXT_EXPR_PRINTER_H_
