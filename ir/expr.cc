#include "ir/expr.h"

#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "ir/expr_node.h"
#include "ir/value.h"

namespace weft {
namespace {

using enum ExprKind;

constexpr std::string_view kKindNames[] = {
    "constant",   "symbol",   "var",      "lane",   "load",  "check",      "intrinsic",   "shuffle",
    "first_lane", "cast",     "bitcast",  "select", "add",   "sub",        "mul",         "div",
    "rem",        "floordiv", "floormod", "min",    "max",   "fma",        "eq",          "lt",
    "le",         "not",      "and",      "or",     "xor",   "shift_left", "shift_right", "neg",
    "abs",        "sqrt",     "floor",    "ceil",   "round", "exp",        "log",         "tanh",
    "erf",        "sin",      "cos",      "pow",    "tan",   "asin",       "acos",        "atan",
    "sinh",       "cosh",     "asinh",    "acosh",  "atanh", "expm1",      "log1p"};
static_assert(std::size(kKindNames) == static_cast<size_t>(kLog1p) + 1);

Expr MakeSymbol(std::string name, int64_t lower) {
  return Seal({.kind = kSymbol,
               .name = std::move(name),
               .constant = Scalar::FromInt(DType::kIndex, lower)});
}

// Stops at a depth, since a DAG written as a tree may be exponentially long.
std::string Describe(const Expr& x, int depth) {
  if (x.is(kConstant)) return x.constant().ToString();
  if (x.is(kSymbol) || x.is(kVar)) return x.name();
  if (depth == 0) return "...";
  std::vector<std::string> parts;
  for (const Expr& operand : x.operands()) {
    const std::string part = Describe(operand, depth - 1);
    parts.push_back(x.is(kMul) && operand.is(kAdd) ? absl::StrCat("(", part, ")") : part);
  }
  if (x.is(kAdd)) return absl::StrJoin(parts, " + ");
  if (x.is(kMul)) return absl::StrJoin(parts, "*");
  return absl::StrCat(x.is(kCast) ? Name(x.type()) : Name(x.kind()), "(",
                      absl::StrJoin(parts, ", "), ")");
}

}  // namespace

std::string_view Name(ExprKind kind) { return kKindNames[static_cast<int>(kind)]; }

std::optional<ExprKind> ParseExprKind(std::string_view name) {
  for (int i = 0; i < std::ssize(kKindNames); ++i) {
    if (kKindNames[i] == name) return static_cast<ExprKind>(i);
  }
  return std::nullopt;
}

Expr::Expr(double value) : Expr(Scalar::FromDouble(DType::kF64, value)) {}
Expr::Expr(Scalar value) : Expr(Seal({.type = value.type(), .constant = value})) {}

ExprKind Expr::kind() const { return node_->kind; }
DType Expr::type() const { return node_->type; }
int Expr::lanes() const { return node_->lanes; }
const std::vector<Expr>& Expr::operands() const { return node_->operands; }
const std::string& Expr::name() const { return node_->name; }
Scalar Expr::constant() const { return node_->constant; }
Bounds Expr::bounds() const { return node_->bounds; }
bool Expr::has_loads() const { return node_->has_loads; }
bool Expr::has_vars() const { return node_->has_vars; }
const Value& Expr::buffer() const { return node_->buffer; }
uint64_t Expr::hash() const { return defined() ? node_->full_hash : 0; }

std::optional<int64_t> Expr::AsInt() const {
  if (!defined() || !is(kConstant) || IsFloat(type())) return std::nullopt;
  return constant().as_int();
}

bool Expr::operator==(const Expr& other) const {
  if (!defined() || !other.defined()) return node_ == other.node_;
  return node_->full_hash == other.node_->full_hash && node_->form_hash == other.node_->form_hash;
}

std::string Expr::ToString() const { return defined() ? Describe(*this, 6) : "?"; }

Expr Expr::WithOperands(std::vector<Expr> operands) const {
  if (operands == this->operands()) return *this;
  switch (kind()) {
    case kVar:
      return Axis(name(), operands[0]);
    case kLoad:
      return buffer()({operands.begin() + 1, operands.end()}, operands[0]);
    case kCheck:
      return Check(operands[0], operands[1], name());
    case kIntrinsic:
      return Intrinsic(name(), type(), std::move(operands));
    case kShuffle:
      return Seal(kShuffle, type(), std::move(operands));
    case kFirstLane:
      return FirstLane(operands[0]);
    case kCast:
      return Cast(type(), operands[0]);
    case kBitcast:
      return Bitcast(type(), operands[0]);
    default:
      return Apply(kind(), std::move(operands));
  }
}

Expr Constant(DType type, double value) { return Expr(Scalar::FromDouble(type, value)); }
Expr SizeSymbol(std::string name) { return MakeSymbol(std::move(name), 0); }
Expr SignedSymbol(std::string name) { return MakeSymbol(std::move(name), -kMaxSymbolMagnitude); }

Expr Axis(std::string name, const Expr& extent) {
  if (extent.type() != DType::kIndex) Fail("the extent ", extent, " is not of type index");
  if (extent.AsInt() == 1) return 0;
  return Seal({.kind = kVar, .operands = {extent}, .name = std::move(name)});
}

Expr Local(std::string name, DType type, int lanes) {
  return Seal({.kind = kVar, .type = type, .lanes = lanes, .name = std::move(name)});
}

Expr Lane(int lanes) { return Seal({.kind = kLane, .lanes = lanes}); }

Expr Check(const Expr& ok, const Expr& culprit, std::string message) {
  if (ok.type() != DType::kBool) Fail("a check needs a bool, not ", ok.type());
  if (Proves(ok)) return ok;
  return Seal({.kind = kCheck,
               .type = DType::kBool,
               .operands = {ok, culprit},
               .name = std::move(message)});
}

Expr Intrinsic(std::string name, DType type, std::vector<Expr> operands) {
  return Seal(
      {.kind = kIntrinsic, .type = type, .operands = std::move(operands), .name = std::move(name)});
}

Expr Shuffle(const Expr& vector, int distance) {
  return Seal(kShuffle, vector.type(), {vector, distance});
}

Expr FirstLane(const Expr& vector) {
  return vector.lanes() == 1 ? vector : Seal(kFirstLane, vector.type(), {vector});
}

}  // namespace weft
