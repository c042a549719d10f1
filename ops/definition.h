#ifndef WEFT_OPS_DEFINITION_H_
#define WEFT_OPS_DEFINITION_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "ir/builder.h"
#include "ir/expr.h"
#include "ir/registry.h"
#include "ir/value.h"

// The vocabulary that operator definitions share. In the checks, `what` names
// the operand for the message, as in "the weights".

namespace weft::ops {

using Ints = std::vector<int64_t>;
using Values = std::vector<Value>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An operator with one output.
Operator Define(std::vector<std::string> attributes,
                std::function<Value(Builder&, const OperatorCall&)> define);

// An integer attribute, as a flag.
bool Flag(const OperatorCall& call, std::string_view name, bool fallback = false);
// An integer attribute that counts something, so is positive and fits 32 bits.
int64_t CountAttribute(const OperatorCall& call, std::string_view name,
                       std::optional<int64_t> fallback = std::nullopt);
// An attribute that holds the number of an element type.
DType TypeAttribute(const OperatorCall& call, std::string_view name, DType fallback);
// A string attribute that must be one of `choices`. The first is the default.
std::string Choice(const OperatorCall& call, std::string_view name,
                   const std::vector<std::string_view>& choices);

void RequireRank(const Value& x, int rank, std::string_view what);
void RequireRankAtLeast(const Value& x, int rank, std::string_view what);
void RequireShape(Builder& b, const Value& x, const Shape& shape, std::string_view what);
void RequireFloat(const Value& x, std::string_view what);
void RequireInteger(const Value& x, std::string_view what);
// The element type of the values that are defined, which must all agree.
DType CommonType(const Values& values);

// `x` in the type in which its arithmetic happens.
inline Expr Widen(const Expr& x) { return Cast(ComputeType(x.type()), x); }
// As Widen, but integers become f64.
Expr WidenToFloat(const Expr& x);
inline Expr Floor(const Expr& x) { return Apply(ExprKind::kFloor, {x}); }
inline Expr Ceil(const Expr& x) { return Apply(ExprKind::kCeil, {x}); }
// pow(x, exponent), by products or a root where that keeps the special values.
Expr FloatPower(const Expr& x, double exponent);
// The element of a tensor of any rank that must hold exactly one.
Expr OnlyElement(Builder& b, const Value& x, std::string_view what);

// size / parts, which is required to leave no remainder.
Expr Divided(Builder& b, const Expr& size, const Expr& parts, std::string_view what);

Value ScalarLiteral(DType type, double value);
// A vector of i64 that holds sizes, axes or the like.
Value IndexLiteral(const std::vector<Expr>& elements);

// `x` with another shape, which the caller knows to have as many elements.
Value Reshaped(Builder& b, const Value& x, const Shape& shape);
// `x` with another element type.
Value Converted(Builder& b, const Value& x, DType type);

// These work on shapes and on indices. Negative positions count from the end.
std::vector<Expr> Join(const std::vector<std::vector<Expr>>& parts);
std::vector<Expr> Before(const std::vector<Expr>& list, int end);
std::vector<Expr> From(const std::vector<Expr>& list, int begin);
std::vector<Expr> Replace(std::vector<Expr> list, int at, const Expr& item);
std::vector<Expr> Insert(std::vector<Expr> list, int at, const Expr& item);
std::vector<Expr> Remove(std::vector<Expr> list, int at);

}  // namespace weft::ops

#endif  // WEFT_OPS_DEFINITION_H_
