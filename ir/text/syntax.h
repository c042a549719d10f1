#ifndef WEFT_IR_TEXT_SYNTAX_H_
#define WEFT_IR_TEXT_SYNTAX_H_

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/ascii.h"
#include "ir/expr.h"

// What the printer and the parser must agree on.

namespace weft::text {

inline constexpr int kVersion = 1;

// A higher one binds tighter.
enum Precedence : int { kOr = 1, kXor, kAnd, kCompare, kShift, kSum, kProduct, kUnary, kAtom };

struct Infix {
  std::string_view spelling;
  ExprKind kind;
  Precedence precedence;
  bool swapped = false;
  bool negated = false;
};

// On type index, / and % stand for kFloorDiv and kFloorMod.
inline constexpr auto kInfixes = std::to_array<Infix>({
    {"|", ExprKind::kOr, kOr},
    {"^", ExprKind::kXor, kXor},
    {"&", ExprKind::kAnd, kAnd},
    {"==", ExprKind::kEq, kCompare},
    {"<", ExprKind::kLt, kCompare},
    {"<=", ExprKind::kLe, kCompare},
    {"!=", ExprKind::kEq, kCompare, false, true},
    {">", ExprKind::kLt, kCompare, true},
    {">=", ExprKind::kLe, kCompare, true},
    {"<<", ExprKind::kShiftLeft, kShift},
    {">>", ExprKind::kShiftRight, kShift},
    {"+", ExprKind::kAdd, kSum},
    {"-", ExprKind::kSub, kSum},
    {"*", ExprKind::kMul, kProduct},
    {"/", ExprKind::kDiv, kProduct},
    {"%", ExprKind::kRem, kProduct},
});

inline bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Whether `name` can be written without quotes.
inline bool IsPlainName(std::string_view name) {
  static constexpr auto kReserved = std::to_array<std::string_view>(
      {"if",       "else",  "for",     "while",  "let",    "init",    "each",   "step",   "signed",
       "true",     "false", "nan",     "inf",    "kernel", "builtin", "loop",   "map",    "reduce",
       "contract", "scan",  "scatter", "serial", "bind",   "require", "assume", "return", "yield"});
  if (name.size() > 1 && name[0] == '$') {  // As the builder names symbols.
    return std::ranges::all_of(name.substr(1), absl::ascii_isdigit);
  }
  return !name.empty() && name[0] != '_' && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, IsWordCharacter) &&
         std::ranges::find(kReserved, name) == kReserved.end();
}

}  // namespace weft::text

#endif  // WEFT_IR_TEXT_SYNTAX_H_
