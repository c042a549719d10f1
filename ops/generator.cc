#include "ops/generator.h"

#include <algorithm>

#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

Value ShapeOf(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireRankAtLeast(x, 0, "the input");
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis =
        std::clamp<int64_t>(call.Get<int64_t>(name, fallback), -x.rank(), x.rank());
    return NormalizeBoundary(axis, x.rank());
  };
  Shape shape;
  for (int axis = bound("start", 0); axis < bound("end", x.rank()); ++axis)
    shape.push_back(b.Simplify(x.dim(axis)));
  return IndexLiteral(shape);
}

Value Size(Builder& b, const OperatorCall& call) {
  RequireRankAtLeast(call.input(0), 0, "the input");
  return Reshaped(b, IndexLiteral({call.input(0).size()}), {});
}

Value ConstantOfShape(Builder& b, const OperatorCall& call) {
  const Value fill = Value::Constant(call.Get<Tensor>("value", Tensor::Zeros(DType::kF32, {1})));
  const Expr element = OnlyElement(b, fill, "attribute 'value'");
  return b.Map(ReadShape(b, call.input(0)), [&](const Indices&) { return element; });
}

// Whether `x` is an integer that index arithmetic can hold without clamping.
bool IsModestLiteral(const Value& x) {
  if (!IsInteger(x.dtype()) || !x.is_literal()) return false;
  const auto value = x(Indices(x.rank(), 0)).AsInt();
  return !value || (*value > -kMaxSymbolMagnitude && *value < kMaxSymbolMagnitude);
}

// The length of a range with any bounds, as an i64.
Expr RangeLength(const Expr& start, const Expr& limit, const Expr& delta) {
  if (IsFloat(start.type())) {
    const auto wide = [](const Expr& x) { return Cast(DType::kF64, x); };
    const Expr steps = (wide(limit) - wide(start)) / wide(delta);
    return Max(Cast(DType::kI64, Apply(ExprKind::kCeil, {steps})), 0);
  }
  // Unsigned differences cannot overflow.
  const auto bits = [](const Expr& x) { return Cast(DType::kU64, x); };
  const Expr up = delta > 0;
  const Expr low = Select(up, start, limit);
  const Expr high = Select(up, limit, start);
  const Expr step = Select(up, bits(delta), 0 - bits(delta));
  const Expr length = Min((bits(high) - bits(low) - 1) / step + 1, kMaxSymbolMagnitude);
  return Select(low < high, Cast(DType::kI64, length), Constant(DType::kI64, 0));
}

Value Range(Builder& b, const OperatorCall& call) {
  const DType type = CommonType(call.inputs);
  const Expr start = OnlyElement(b, call.input(0), "the start");
  const Expr limit = OnlyElement(b, call.input(1), "the limit");
  const Expr delta = OnlyElement(b, call.input(2), "the delta");
  const std::string zero_step = "the delta must not be 0";

  if (std::ranges::all_of(call.inputs, IsModestLiteral)) {
    const Expr first = ReadIndex(b, call.input(0), "the start");
    const Expr distance = ReadIndex(b, call.input(1), "the limit") - first;
    const Expr step = ReadIndex(b, call.input(2), "the delta");
    b.Require(Ne(step, 0), zero_step);
    const Expr length = CeilDiv(Max(Select(step > 0, distance, -distance), 0), Max(step, -step));
    return b.Map({b.AsDimension(length)},
                 [&](const Indices& i) { return Cast(type, first + i[0] * step); });
  }

  const Expr length = b.ReadIndices(b.Map({}, [&](const Indices&) {
    return Select(Eq(delta, 0), Constant(DType::kI64, -1), RangeLength(start, limit, delta));
  }))[0];
  b.Require(length >= 0, zero_step);
  return b.Map({b.AsDimension(length)}, [&](const Indices& i) {
    return Cast(type, Widen(start) + Cast(ComputeType(type), i[0]) * Widen(delta));
  });
}

}  // namespace

Registry GeneratorOperators() {
  return {
      {"ConstantOfShape", Define({"value"}, ConstantOfShape)},
      {"Range", Define({"stash_type"}, Range)},
      {"Shape", Define({"end", "start"}, ShapeOf)},
      {"Size", Define({}, Size)},
  };
}

}  // namespace weft::ops
