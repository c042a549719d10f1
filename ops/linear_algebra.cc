#include "ops/linear_algebra.h"

#include <vector>

#include "ir/stmt.h"
#include "ops/definition.h"

namespace weft::ops {
namespace {

// Rows are updated so many columns at a time, and padded with zeros to allow it.
constexpr int kColumns = 8;

// Gaussian elimination with partial pivoting, which multiplies `determinant` by each pivot.
Stmt Eliminate(const Value& matrix, const Expr& determinant) {
  const Expr& n = matrix.dim(0);
  const Expr step = Axis("step", n);
  const Expr below = Axis("below", n - 1 - step);
  const Expr right = Axis("right", CeilDiv(n - 1 - step, kColumns));
  const Expr swapped = Axis("swapped", n);
  const Expr row = step + 1 + below;

  const Expr best = Local("best", DType::kIndex);
  const Expr ratio = Local("ratio", matrix.dtype());
  const Expr pivot = matrix({step, step});
  std::vector<Store> update;
  for (int lane = 0; lane < kColumns; ++lane) {
    const Expr column = step + 1 + right * kColumns + lane;
    update.push_back(
        {matrix, {row, column}, matrix({row, column}) - ratio * matrix({step, column})});
  }
  return For(
      step,
      {Assign(best, step),
       For(below,
           {Assign(best, Select(Abs(matrix({row, step})) > Abs(matrix({best, step})), row, best))}),
       If(Ne(best, step),
          {For(swapped, {WriteAll({{matrix, {step, swapped}, matrix({best, swapped})},
                                   {matrix, {best, swapped}, matrix({step, swapped})}})}),
           Assign(determinant, -determinant)}),
       Assign(determinant, determinant * Cast(determinant.type(), pivot)),
       For(below, {Assign(ratio, matrix({row, step}) / Select(Eq(pivot, 0), 1, pivot)),
                   For(right, {WriteAll(update)})})});
}

Value Det(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireRankAtLeast(x, 2, "the input");
  RequireFloat(x, "the input");
  const Expr n = b.RequireEqual(x.dim(-2), x.dim(-1), "the rows and columns");
  const Shape batch = Before(x.shape(), -2);
  return b.Serial(batch, {{x.dtype(), batch}}, {{ComputeType(x.dtype()), {n, n + kColumns}}},
                  [&](const Indices& i, const Values& outputs, const Values& temporaries) {
                    const Indices entry = {Axis("row", n), Axis("column", n + kColumns)};
                    const Stmt copy =
                        Write(temporaries[0], entry, Widen(x(Join({i, entry}), entry[1] < n)));
                    const Expr determinant = Local("determinant", DType::kF64);
                    return Block{For(entry[0], {For(entry[1], {copy})}), Assign(determinant, 1.0),
                                 Eliminate(temporaries[0], determinant),
                                 Write(outputs[0], i, Cast(x.dtype(), determinant))};
                  })[0];
}

Value EyeLike(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireRank(x, 2, "the input");
  const Expr diagonal = Clamp(call.Get<int64_t>("k", 0), -kMaxSymbolMagnitude, kMaxSymbolMagnitude);
  return b.Map(x.shape(), [&](const Indices& i) {
    return Cast(TypeAttribute(call, "dtype", x.dtype()), Eq(i[1] - i[0], diagonal));
  });
}

}  // namespace

Registry LinearAlgebraOperators() {
  return {
      {"Det", Define({}, Det)},
      {"EyeLike", Define({"dtype", "k"}, EyeLike)},
  };
}

}  // namespace weft::ops
