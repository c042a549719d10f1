#ifndef WEFT_IR_EXPR_H_
#define WEFT_IR_EXPR_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/scalar.h"

namespace weft {

class Value;

enum class ExprKind : uint8_t {
  kConstant,
  kSymbol,     // A size or other integer that the host knows before a kernel
               // starts.
  kVar,        // A loop axis, accumulator or local. With an operand: 0 <= var <
               // operand.
  kLane,       // The vector (0, 1, ... lanes - 1), of type index.
  kLoad,       // (mask, indices...). Zero where the mask is false, touching no
               // memory.
  kCheck,      // (ok, culprit). Gives `ok`; if that is false, the call fails with
               // name().
  kIntrinsic,  // A target's own value, by name(). Loop level only.
  kShuffle,    // (x, distance). Lane i takes lane i ^ distance. Loop level only.
  kFirstLane,  // (x). Loop level only.
  kCast,       // As Scalar::To.
  kBitcast,
  kSelect,  // Evaluates both arms; see When.
  // On type index, kAdd and kMul take any number of operands, and form a
  // canonical sum of products.
  kAdd,
  kSub,
  kMul,
  kDiv,       // Integers truncate and wrap, and x / 0 is 0. Not for type index.
  kRem,       // The sign of the dividend, as C's fmod. For integers x % 0 is 0. Not
              // for type index.
  kFloorDiv,  // Type index only, with a positive divisor. Any other gives some
              // value, not a trap.
  kFloorMod,
  kMin,  // These two propagate NaN.
  kMax,
  kFma,
  kEq,
  kLt,
  kLe,
  kNot,  // These four are logical on bool and bitwise on integers.
  kAnd,
  kOr,
  kXor,
  kShiftLeft,  // A distance outside [0, bits) shifts every bit out.
  kShiftRight,
  kNeg,
  kAbs,
  // The rest take floats.
  kSqrt,
  kFloor,
  kCeil,
  kRound,  // Half to even.
  kExp,
  kLog,
  kTanh,
  kErf,
  kSin,
  kCos,
  kPow,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kExpm1,
  kLog1p,
};

std::string_view Name(ExprKind kind);  // "floordiv", "exp"
std::optional<ExprKind> ParseExprKind(std::string_view name);

// Inclusive. The extremes of int64_t stand for the infinities.
struct Bounds {
  int64_t lower;
  int64_t upper;
};

struct ExprNode;

// An immutable scalar expression: a dimension, an index or an element. At loop
// level it may be a vector, whose scalar operands broadcast. Constructors
// simplify, and == compares structure in constant time, so expressions form a
// DAG.
//
// Floats narrower than f32 and integers narrower than a byte only occur in
// constants, variables, loads, casts and selects: constructors widen other
// operations on them, and narrow the result.
class Expr {
 public:
  Expr() = default;
  // Literals are index, f64 and bool constants. An index or f64 constant takes
  // on the type of the operand beside it.
  template <std::integral T>
  Expr(T value)  // NOLINT(google-explicit-constructor)
      : Expr(Scalar::FromInt(std::same_as<T, bool> ? DType::kBool : DType::kIndex,
                             static_cast<int64_t>(value))) {}
  Expr(double value);  // NOLINT(google-explicit-constructor)
  explicit Expr(Scalar value);
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  ExprKind kind() const;
  bool is(ExprKind other) const { return kind() == other; }
  DType type() const;
  int lanes() const;
  const std::vector<Expr>& operands() const;
  const Expr& operand(int i) const { return operands()[i]; }
  const std::string& name() const;
  Scalar constant() const;
  Bounds bounds() const;
  bool has_loads() const;  // Whether it holds a kLoad or a kCheck.
  bool has_vars() const;   // Whether it holds a kVar, a kLane or a kIntrinsic.

  // The value of an integer or bool constant.
  std::optional<int64_t> AsInt() const;

  const Expr& extent() const { return operand(0); }  // Of a kVar that has one.

  // Of a kLoad.
  const Value& buffer() const;
  const Expr& mask() const { return operand(0); }
  std::vector<Expr> indices() const { return {operands().begin() + 1, operands().end()}; }

  // The same node over other operands, simplified.
  Expr WithOperands(std::vector<Expr> operands) const;

  uint64_t hash() const;
  const ExprNode& node() const { return *node_; }
  bool operator==(const Expr& other) const;

  // For messages; ir/text has the form that parses.
  std::string ToString() const;

  template <typename H>
  friend H AbslHashValue(H state, const Expr& expr) {
    return H::combine(std::move(state), expr.hash());
  }
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Expr& expr) {
    sink.Append(expr.ToString());
  }

 private:
  std::shared_ptr<const ExprNode> node_;
};

using Shape = std::vector<Expr>;
using Indices = std::vector<Expr>;

// Symbols read from data are clamped to this magnitude, so that a few sums
// cannot overflow.
inline constexpr int64_t kMaxSymbolMagnitude = int64_t{1} << 60;

Expr Constant(DType type, double value);
Expr SizeSymbol(std::string name);    // At least zero.
Expr SignedSymbol(std::string name);  // Of either sign.
// A variable in [0, extent). Where the extent is 1, this is the constant 0.
Expr Axis(std::string name, const Expr& extent);
Expr Local(std::string name, DType type, int lanes = 1);
Expr Lane(int lanes);  // The constant 0 for one lane.
// `message` says what is wrong, with "{}" standing for the integer `culprit`.
Expr Check(const Expr& ok, const Expr& culprit, std::string message);
Expr Intrinsic(std::string name, DType type, std::vector<Expr> operands = {});
Expr Shuffle(const Expr& vector, int distance);
Expr FirstLane(const Expr& vector);
Expr Cast(DType type, const Expr& x);
Expr Bitcast(DType type, const Expr& x);
Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false);
// As Select, but `if_true` loads and checks nothing unless `condition` holds.
Expr When(const Expr& condition, const Expr& if_true, const Expr& if_false);

// Any kind from kSelect on. Fails if the types do not fit.
Expr Apply(ExprKind kind, std::vector<Expr> operands);

inline Expr operator+(const Expr& a, const Expr& b) { return Apply(ExprKind::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return Apply(ExprKind::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return Apply(ExprKind::kMul, {a, b}); }
// On type index, these two round down.
inline Expr operator/(const Expr& a, const Expr& b) { return Apply(ExprKind::kDiv, {a, b}); }
inline Expr operator%(const Expr& a, const Expr& b) { return Apply(ExprKind::kRem, {a, b}); }
inline Expr operator-(const Expr& x) { return Apply(ExprKind::kNeg, {x}); }
inline Expr operator<(const Expr& a, const Expr& b) { return Apply(ExprKind::kLt, {a, b}); }
inline Expr operator<=(const Expr& a, const Expr& b) { return Apply(ExprKind::kLe, {a, b}); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr operator!(const Expr& x) { return Apply(ExprKind::kNot, {x}); }
inline Expr operator&(const Expr& a, const Expr& b) { return Apply(ExprKind::kAnd, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return Apply(ExprKind::kOr, {a, b}); }
inline Expr operator^(const Expr& a, const Expr& b) { return Apply(ExprKind::kXor, {a, b}); }
inline Expr operator<<(const Expr& a, const Expr& b) { return Apply(ExprKind::kShiftLeft, {a, b}); }
inline Expr operator>>(const Expr& a, const Expr& b) {
  return Apply(ExprKind::kShiftRight, {a, b});
}
inline Expr Eq(const Expr& a, const Expr& b) { return Apply(ExprKind::kEq, {a, b}); }
inline Expr Ne(const Expr& a, const Expr& b) { return !Eq(a, b); }
inline Expr Min(const Expr& a, const Expr& b) { return Apply(ExprKind::kMin, {a, b}); }
inline Expr Max(const Expr& a, const Expr& b) { return Apply(ExprKind::kMax, {a, b}); }
inline Expr Clamp(const Expr& x, const Expr& low, const Expr& high) {
  return Min(Max(x, low), high);
}
inline Expr Fma(const Expr& a, const Expr& b, const Expr& c) {
  return Apply(ExprKind::kFma, {a, b, c});
}
inline Expr Abs(const Expr& x) { return Apply(ExprKind::kAbs, {x}); }
inline Expr Sqrt(const Expr& x) { return Apply(ExprKind::kSqrt, {x}); }
inline Expr Exp(const Expr& x) { return Apply(ExprKind::kExp, {x}); }
inline Expr Log(const Expr& x) { return Apply(ExprKind::kLog, {x}); }
inline Expr CeilDiv(const Expr& a, const Expr& b) { return (a + b - 1) / b; }

// Whether `condition` is known to hold.
inline bool Proves(const Expr& condition) { return condition.AsInt() == 1; }

// The result of a kind from kSelect on, over operands of the types that Apply
// leaves. This defines the arithmetic that constant folding, the interpreter
// and every back end share.
Scalar Evaluate(ExprKind kind, std::span<const Scalar> operands);

}  // namespace weft

#endif  // WEFT_IR_EXPR_H_
