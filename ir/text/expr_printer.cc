#include "ir/text/expr_printer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace weft::text {
namespace {

using absl::StrCat;

// Longer text gets a name if it repeats, and past the second length in any case. That keeps text
// linear in the size of the DAG, and its nesting shallow.
constexpr size_t kRepeatedLength = 16;
constexpr size_t kLineLength = 120;
constexpr size_t kSortKeyLength = 200;

bool IsIndex(const Expr& expr, ExprKind kind) {
  return expr.is(kind) && expr.type() == DType::kIndex;
}

bool IsUnordered(const Expr& expr) {
  return IsIndex(expr, ExprKind::kAdd) || IsIndex(expr, ExprKind::kMul) ||
         IsIndex(expr, ExprKind::kMin) || IsIndex(expr, ExprKind::kMax) ||
         (expr.is(ExprKind::kEq) && expr.operand(0).type() == DType::kIndex);
}

bool IsSubtracted(const Expr& term) {
  const auto is_negative = [](const Expr& x) {
    const int64_t value = x.AsInt().value_or(0);
    return value < 0 && value != std::numeric_limits<int64_t>::min();
  };
  return is_negative(term) ||
         (term.is(ExprKind::kMul) && std::ranges::any_of(term.operands(), is_negative));
}

// Whether the constant survives being read as an index or an f64, and converted.
bool CanBeBare(Scalar value) {
  if (!IsFloat(value.type())) return value.type() != DType::kU64 || value.as_int() >= 0;
  double read = 0;
  return absl::SimpleAtod(ScalarText(value), &read) && !std::isnan(read) &&
         Scalar::FromDouble(value.type(), read).bits() == value.bits();
}

std::string BareText(Scalar value) {
  const std::string text = ScalarText(value);
  const bool looks_whole = text.find_first_not_of("-0123456789") == std::string::npos;
  return IsFloat(value.type()) && looks_whole ? text + ".0" : text;
}

}  // namespace

std::string Quoted(std::string_view text) { return StrCat("\"", absl::CEscape(text), "\""); }

std::string NameText(std::string_view name) {
  return IsPlainName(name) ? std::string(name) : "$" + Quoted(name);
}

std::string ScalarText(Scalar value) {
  if (value.type() == DType::kBool) return value.as_int() != 0 ? "true" : "false";
  if (!IsFloat(value.type()) || !std::isnan(value.as_double())) return value.ToString();
  const bool is_usual = value.bits() == Scalar::FromDouble(value.type(), std::nan("")).bits();
  return is_usual ? "nan" : StrCat("0x", absl::Hex(value.bits()));
}

std::string ExprPrinter::List(std::span<const Expr> exprs) {
  return absl::StrJoin(exprs, ", ", [&](std::string* out, const Expr& x) { *out += Text(x); });
}

std::string ExprPrinter::Access(const Value& buffer, std::span<const Expr> indices,
                                const Expr& mask) {
  std::string text = buffer_name_(buffer) + "[";
  text += List(indices);
  if (!Proves(mask)) absl::StrAppend(&text, indices.empty() ? "if " : " if ", Text(mask));
  return text + "]";
}

std::string ExprPrinter::Range(const Expr& axis, const Expr& extent) {
  const std::string limit = Operand(extent, kShift);
  return StrCat(Text(axis), " < ", limit);
}

void ExprPrinter::ShareWithin(std::span<const Expr> roots) {
  uses_.clear();
  shared_.clear();
  std::vector<Expr> pending(roots.begin(), roots.end());
  while (!pending.empty()) {
    const Expr expr = std::move(pending.back());
    pending.pop_back();
    if (++uses_[expr] == 1 && !expr.is(ExprKind::kVar)) {
      pending.insert(pending.end(), expr.operands().begin(), expr.operands().end());
    }
  }
}

void ExprPrinter::ForgetVariables(std::span<const Expr> kept) {
  absl::erase_if(variables_, [&](const auto& entry) {
    if (std::ranges::find(kept, entry.first) != kept.end()) return false;
    variable_names_.erase(entry.second);
    return true;
  });
  sort_keys_.clear();
  let_count_ = 0;
}

ExprPrinter::Phrase ExprPrinter::Render(const Expr& expr) {
  if (const auto entry = shared_.find(expr); entry != shared_.end()) return {entry->second};
  Phrase phrase = Compose(expr);
  const auto uses = uses_.find(expr);
  if (uses == uses_.end() || expr.operands().empty() ||
      phrase.text.size() <= (uses->second > 1 ? kRepeatedLength : kLineLength)) {
    return phrase;
  }
  const std::string name = StrCat("_", let_count_++);
  lets_.push_back(StrCat("let ", name, " = ", phrase.text));
  return {shared_[expr] = name};
}

std::string ExprPrinter::Operand(const Expr& expr, int precedence) {
  const Phrase phrase = Render(expr);
  return phrase.precedence < precedence ? StrCat("(", phrase.text, ")") : phrase.text;
}

ExprPrinter::Phrase ExprPrinter::Compose(const Expr& expr) {
  ExprKind kind = expr.kind();
  switch (kind) {
    case ExprKind::kConstant: {
      const Scalar value = expr.constant();
      const bool bare = value.type() == DType::kIndex || value.type() == DType::kBool;
      return {bare ? ScalarText(value) : StrCat(value.type(), "(", ScalarText(value), ")")};
    }
    case ExprKind::kSymbol:
      symbol_names_.insert(expr.name());
      return {NameText(expr.name())};
    case ExprKind::kVar:
      return {VariableName(expr)};
    case ExprKind::kLane:
      return {StrCat("lanes(", expr.lanes(), ")")};
    case ExprKind::kLoad:
      return {Access(expr.buffer(), expr.indices(), expr.mask())};
    case ExprKind::kCheck:
      return {StrCat("check(", List(expr.operands()), ", ", Quoted(expr.name()), ")")};
    case ExprKind::kIntrinsic:
      return {StrCat(expr.name(), "(", List(expr.operands()), ")")};
    case ExprKind::kCast:
      return {StrCat(expr.type(), "(", Text(expr.operand(0)), ")")};
    case ExprKind::kBitcast:
      return {StrCat("bitcast(", expr.type(), ", ", Text(expr.operand(0)), ")")};
    case ExprKind::kNeg:
      return {"-" + Operand(expr.operand(0), kAtom), kUnary};
    case ExprKind::kNot:
      if (expr.operand(0).is(ExprKind::kEq)) {
        return Binary(*std::ranges::find(kInfixes, true, &Infix::negated), expr.operand(0));
      }
      return {"!" + Operand(expr.operand(0), kAtom), kUnary};
    case ExprKind::kFloorDiv:
    case ExprKind::kFloorMod:
      kind = kind == ExprKind::kFloorDiv ? ExprKind::kDiv : ExprKind::kRem;
      break;
    default:
      if (IsIndex(expr, ExprKind::kAdd) || IsIndex(expr, ExprKind::kMul)) return Sum(expr);
  }
  const auto infix = std::ranges::find(kInfixes, kind, &Infix::kind);
  if (infix != kInfixes.end()) return Binary(*infix, expr);
  return {StrCat(Name(kind), "(", List(OrderedOperands(expr)), ")")};
}

ExprPrinter::Phrase ExprPrinter::Binary(const Infix& infix, const Expr& expr) {
  const std::vector<Expr> operands = OrderedOperands(expr);
  const auto side = [&](int i, int precedence) {
    const bool bare = operands[i].is(ExprKind::kConstant) && CanBeBare(operands[i].constant()) &&
                      !operands[1 - i].is(ExprKind::kConstant);
    return bare ? BareText(operands[i].constant()) : Operand(operands[i], precedence);
  };
  const std::string left = side(0, infix.precedence + (infix.precedence == kCompare));
  return {StrCat(left, " ", infix.spelling, " ", side(1, infix.precedence + 1)), infix.precedence};
}

// A canonical sum of products, or one product.
ExprPrinter::Phrase ExprPrinter::Sum(const Expr& expr) {
  std::vector<Expr> parts = OrderedOperands(expr);
  std::string text;
  if (expr.is(ExprKind::kMul)) {
    if (parts.back().AsInt() == -1) {
      parts.pop_back();
      text = "-";
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      absl::StrAppend(&text, i == 0 ? "" : " * ", Operand(parts[i], kUnary));
    }
    return {text, kProduct};
  }
  std::ranges::stable_partition(parts, std::not_fn(IsSubtracted));
  text = Operand(parts[0], kProduct);
  for (const Expr& term : std::span(parts).subspan(1)) {
    const bool minus = IsSubtracted(term);
    absl::StrAppend(&text, minus ? " - " : " + ", Operand(minus ? -term : term, kProduct));
  }
  return {text, kSum};
}

std::string ExprPrinter::VariableName(const Expr& variable) {
  if (const auto entry = variables_.find(variable); entry != variables_.end()) return entry->second;
  std::string stem = variable.name();
  std::ranges::replace_if(stem, std::not_fn(IsWordCharacter), '_');
  if (!IsPlainName(stem)) stem = "v" + stem;
  std::string name = stem;
  for (int i = 1; symbol_names_.contains(name) || !variable_names_.insert(name).second; ++i) {
    name = StrCat(stem, "_", i);
  }
  return variables_[variable] = name;
}

// The algebra orders operands by hashes, which differ between a function and a parsed copy of it.
// So where their order means nothing, the text has one of its own, variables first and
// constants last.
std::vector<Expr> ExprPrinter::OrderedOperands(const Expr& expr) {
  std::vector<Expr> operands = expr.operands();
  if (!IsUnordered(expr)) return operands;
  std::vector<std::pair<std::string, Expr>> keyed;
  for (const Expr& operand : operands) keyed.emplace_back(SortKey(operand), operand);
  std::ranges::stable_sort(keyed, {}, &std::pair<std::string, Expr>::first);
  for (size_t i = 0; i < keyed.size(); ++i) operands[i] = keyed[i].second;
  return operands;
}

std::string ExprPrinter::SortKey(const Expr& expr) {
  if (expr.is(ExprKind::kConstant)) return "~" + expr.constant().ToString();
  if (expr.is(ExprKind::kSymbol)) return "|" + expr.name();
  if (expr.is(ExprKind::kVar)) return VariableName(expr);
  if (const auto entry = sort_keys_.find(expr); entry != sort_keys_.end()) return entry->second;
  std::string key;
  if (expr.is(ExprKind::kLoad)) {
    // Naming a literal here would number it in the algebra's order.
    const Tensor* constant = expr.buffer().constant();
    key = expr.buffer().is_literal() ? "@" : buffer_name_(expr.buffer());
    if (constant != nullptr) key += StrCat(std::hash<std::string_view>()(constant->bytes()));
  }
  for (const Expr& operand : OrderedOperands(expr)) absl::StrAppend(&key, SortKey(operand), " ");
  key += Name(expr.kind());
  if (key.size() > kSortKeyLength) {
    key = StrCat(key.substr(0, kSortKeyLength / 2), std::hash<std::string>()(key));
  }
  return sort_keys_[expr] = key;
}

}  // namespace weft::text
