#include "ops/definition.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"

namespace weft::ops {
namespace {

std::vector<Expr>::const_iterator At(const std::vector<Expr>& list, int at) {
  return (at < 0 ? list.end() : list.begin()) + at;
}

// The indices into `from` of the element at `i` in `to`. Runs of axes that hold
// equally many elements correspond, so each run is unflattened on its own and
// axes that a reshape leaves alone need no division.
Indices ReshapeIndices(const Shape& from, const Shape& to, const Indices& i) {
  for (int m = 1; m <= std::ssize(from); ++m) {
    const Expr count = Product(Before(from, m));
    for (int n = 0; n <= std::ssize(to); ++n) {
      if (Product(Before(to, n)) != count) continue;
      const Expr offset = n == 0 ? 0 : FlatOffset(Before(to, n), Before(i, n));
      return Join({Unflatten(Before(from, m), offset),
                   ReshapeIndices(From(from, m), From(to, n), From(i, n))});
    }
  }
  if (from.empty()) return {};
  return Unflatten(from, to.empty() ? 0 : FlatOffset(to, i));
}

}  // namespace

Operator Define(std::vector<std::string> attributes,
                std::function<Value(Builder&, const OperatorCall&)> define) {
  return {std::move(attributes),
          [define = std::move(define)](Builder& b, const OperatorCall& call) {
            return Values{define(b, call)};
          }};
}

bool Flag(const OperatorCall& call, std::string_view name, bool fallback) {
  return call.Get<int64_t>(name, fallback) != 0;
}

int64_t CountAttribute(const OperatorCall& call, std::string_view name,
                       std::optional<int64_t> fallback) {
  const int64_t count = fallback ? call.Get(name, *fallback) : call.Get<int64_t>(name);
  if (count < 1 || !std::in_range<int32_t>(count)) Fail("attribute '", name, "' cannot be ", count);
  return count;
}

DType TypeAttribute(const OperatorCall& call, std::string_view name, DType fallback) {
  if (!call.has(name)) return fallback;
  const int64_t number = call.Get<int64_t>(name);
  const auto type =
      std::in_range<int>(number) ? DTypeFromOnnx(static_cast<int>(number)) : std::nullopt;
  if (!type) Unsupported("attribute '", name, "' has unsupported element type ", number);
  return *type;
}

std::string Choice(const OperatorCall& call, std::string_view name,
                   const std::vector<std::string_view>& choices) {
  std::string choice = call.Get<std::string>(name, std::string(choices[0]));
  if (std::ranges::find(choices, choice) == choices.end()) {
    Fail("attribute '", name, "' is '", choice, "', but must be one of ",
         absl::StrJoin(choices, ", "));
  }
  return choice;
}

void RequireRank(const Value& x, int rank, std::string_view what) {
  if (!x.type().is_tensor() || x.rank() != rank)
    Fail(what, " must have rank ", rank, ", not type ", x.type().ToString());
}

void RequireRankAtLeast(const Value& x, int rank, std::string_view what) {
  if (!x.type().is_tensor() || x.rank() < rank) {
    Fail(what, " must have rank ", rank, " or more, not type ", x.type().ToString());
  }
}

void RequireShape(Builder& b, const Value& x, const Shape& shape, std::string_view what) {
  RequireRank(x, static_cast<int>(shape.size()), what);
  for (int axis = 0; axis < x.rank(); ++axis) {
    b.RequireEqual(x.dim(axis), shape[axis],
                   absl::StrCat("the given and expected sizes of axis ", axis, " of ", what));
  }
}

void RequireFloat(const Value& x, std::string_view what) {
  if (!IsFloat(x.dtype())) Fail(what, " must have a floating-point type, not ", x.dtype());
}

void RequireInteger(const Value& x, std::string_view what) {
  if (!IsInteger(x.dtype())) Fail(what, " must have an integer type, not ", x.dtype());
}

DType CommonType(const Values& values) {
  std::optional<DType> common;
  for (const Value& value : values) {
    if (!value.defined()) continue;
    if (common && *common != value.dtype()) {
      Fail("the inputs must have one element type, not ", *common, " and ", value.dtype());
    }
    common = value.dtype();
  }
  if (!common) Fail("an input is missing");
  return *common;
}

Expr WidenToFloat(const Expr& x) { return IsFloat(x.type()) ? Widen(x) : Cast(DType::kF64, x); }

Expr FloatPower(const Expr& x, double exponent) {
  if (exponent == 0) return Constant(x.type(), 1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 4) return (x * x) * (x * x);
  if (exponent == -1) return 1.0 / x;
  if (exponent == -2) return (1.0 / x) * (1.0 / x);
  if (std::abs(exponent) != 0.5) return Apply(ExprKind::kPow, {x, exponent});
  const Expr root = Select(Eq(x, -kInfinity), Constant(x.type(), kInfinity), Abs(Sqrt(x)));
  return exponent > 0 ? root : 1.0 / root;
}

Expr OnlyElement(Builder& b, const Value& x, std::string_view what) {
  b.Require(Eq(x.size(), 1), absl::StrCat(what, " must have one element, not {}"), {x.size()});
  return x(Indices(x.rank(), 0));
}

Expr Divided(Builder& b, const Expr& size, const Expr& parts, std::string_view what) {
  b.Require(parts > 0, absl::StrCat("cannot divide ", what, " into {} parts"), {parts});
  b.Require(Eq(size % parts, 0),
            absl::StrCat("cannot divide ", what, ", of size {}, into {} equal parts"),
            {size, parts});
  return size / parts;
}

Value ScalarLiteral(DType type, double value) {
  return Value::Constant(Tensor::FromDoubles(type, {}, {value}));
}

Value IndexLiteral(const std::vector<Expr>& elements) {
  std::vector<Expr> converted;
  for (const Expr& element : elements) converted.push_back(Cast(DType::kI64, element));
  return Value::Symbolic(DType::kI64, {std::ssize(elements)}, std::move(converted));
}

Value Reshaped(Builder& b, const Value& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  return b.Map(shape, [&](const Indices& i) { return x(ReshapeIndices(x.shape(), shape, i)); });
}

Value Converted(Builder& b, const Value& x, DType type) {
  if (x.dtype() == type) return x;
  return b.Map(x.shape(), [&](const Indices& i) { return Cast(type, x(i)); });
}

std::vector<Expr> Join(const std::vector<std::vector<Expr>>& parts) {
  std::vector<Expr> joined;
  for (const std::vector<Expr>& part : parts) joined.insert(joined.end(), part.begin(), part.end());
  return joined;
}

std::vector<Expr> Before(const std::vector<Expr>& list, int end) {
  return {list.begin(), At(list, end)};
}

std::vector<Expr> From(const std::vector<Expr>& list, int begin) {
  return {At(list, begin), list.end()};
}

std::vector<Expr> Replace(std::vector<Expr> list, int at, const Expr& item) {
  list[At(list, at) - list.begin()] = item;
  return list;
}

std::vector<Expr> Insert(std::vector<Expr> list, int at, const Expr& item) {
  list.insert(At(list, at), item);
  return list;
}

std::vector<Expr> Remove(std::vector<Expr> list, int at) {
  list.erase(At(list, at));
  return list;
}

}  // namespace weft::ops
