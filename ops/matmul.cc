#include "ops/matmul.h"

#include <cmath>

#include "ops/broadcast.h"
#include "ops/definition.h"

namespace weft::ops {
namespace {

Value MatMul(Builder& b, const OperatorCall& call) {
  const DType type = CommonType(call.inputs);
  const Value& x = call.input(0);
  const Value& y = call.input(1);
  RequireRankAtLeast(x, 1, "each input");
  RequireRankAtLeast(y, 1, "each input");
  // A vector has no batch, and contributes no axis to the result.
  const bool has_rows = x.rank() > 1;
  const bool has_columns = y.rank() > 1;
  const Shape x_batch = has_rows ? Before(x.shape(), -2) : Shape();
  const Shape y_batch = has_columns ? Before(y.shape(), -2) : Shape();
  const Expr depth =
      b.RequireEqual(x.dim(-1), y.dim(has_columns ? -2 : -1), "the inner dimensions");
  const Shape batch = BroadcastShapes(b, {x_batch, y_batch});
  Shape shape = batch;
  if (has_rows) shape.push_back(x.dim(-2));
  if (has_columns) shape.push_back(y.dim(-1));

  const auto left = [&](const Indices& i, const Indices& r) {
    const Indices row = has_rows ? Indices{i[batch.size()]} : Indices();
    return Widen(x(Join({BroadcastIndices(b, x_batch, batch, i), row, r})));
  };
  const auto right = [&](const Indices& i, const Indices& r) {
    const Indices column = has_columns ? Indices{i.back()} : Indices();
    return Widen(y(Join({BroadcastIndices(b, y_batch, batch, i), r, column})));
  };
  return Converted(b, b.Contract(shape, {depth}, left, right), type);
}

Value Gemm(Builder& b, const OperatorCall& call) {
  const DType type = CommonType(call.inputs);
  const Value& x = call.input(0);
  const Value& y = call.input(1);
  RequireRank(x, 2, "input A");
  RequireRank(y, 2, "input B");
  const auto orient = [&](std::string_view transposed, const Indices& pair) {
    return Flag(call, transposed) ? Indices{pair[1], pair[0]} : pair;
  };
  const Shape x_shape = orient("transA", x.shape());
  const Shape y_shape = orient("transB", y.shape());
  const Shape shape = {x_shape[0], y_shape[1]};
  const Value product = b.Contract(
      shape, {b.RequireEqual(x_shape[1], y_shape[0], "the inner dimensions")},
      [&](const Indices& i, const Indices& r) { return Widen(x(orient("transA", {i[0], r[0]}))); },
      [&](const Indices& i, const Indices& r) { return Widen(y(orient("transB", {r[0], i[1]}))); });

  const double alpha = call.Get<double>("alpha", 1);
  const double beta = call.has_input(2) ? call.Get<double>("beta", 1) : 0;
  if (beta != 0) RequireBroadcastsTo(b, call.input(2).shape(), shape, "input C");
  if (alpha == 1 && beta == 0) return Converted(b, product, type);
  // Integers stay exact unless a factor is a fraction.
  const bool whole = alpha == std::trunc(alpha) && beta == std::trunc(beta);
  const auto scale = [&](const Expr& term, double factor) {
    const Expr wide = whole ? Widen(term) : WidenToFloat(term);
    return factor == 1 ? wide : wide * Constant(wide.type(), factor);
  };
  return b.Map(shape, [&](const Indices& i) {
    Expr sum = scale(product(i), alpha);
    if (beta != 0) sum = sum + scale(BroadcastLoad(b, call.input(2), shape, i), beta);
    return Cast(type, sum);
  });
}

}  // namespace

Registry MatMulOperators() {
  return {
      {"Gemm", Define({"alpha", "beta", "transA", "transB"}, Gemm)},
      {"MatMul", Define({}, MatMul)},
  };
}

}  // namespace weft::ops
