#include "ir/contraction.h"

#include <algorithm>
#include <utility>

#include "ir/algebra.h"
#include "ir/traverse.h"

namespace weft {

bool ReadsOnlyConstants(const Expr& x) {
  return std::ranges::all_of(Collect(x, ExprKind::kLoad),
                             [](const Expr& load) { return load.buffer().is_literal(); });
}

std::optional<Contraction> AsContraction(const Stage& stage) {
  if (stage.primitive != Primitive::kContract || stage.accumulators.size() != 1)
    return std::nullopt;
  const Accumulator& sum = stage.accumulators[0];
  if (!sum.element.is(ExprKind::kMul) || sum.combine != sum.state + sum.incoming ||
      sum.identity != Constant(sum.state.type(), 0)) {
    return std::nullopt;
  }
  Contraction result{sum.element.operand(0), sum.element.operand(1)};
  bool left_is_last = false;
  for (const Expr& axis : stage.axes) {
    const bool in_left = Contains(result.left, axis);
    if (in_left == Contains(result.right, axis)) {
      result.batch.push_back(axis);
    } else {
      (in_left ? result.rows : result.columns).push_back(axis);
      left_is_last = in_left;
    }
  }
  const bool left_is_constant = ReadsOnlyConstants(result.left);
  const bool prefers_left =
      left_is_constant == ReadsOnlyConstants(result.right) ? left_is_last : left_is_constant;
  if (result.columns.empty() || (prefers_left && !result.rows.empty())) {
    std::swap(result.left, result.right);
    std::swap(result.rows, result.columns);
  }
  if (result.columns.empty()) return std::nullopt;
  return result;
}

std::optional<Expr> AsStridedLoad(const Expr& factor, const Stage& stage) {
  if (factor.is(ExprKind::kCast)) return AsStridedLoad(factor.operand(0), stage);
  if (!factor.is(ExprKind::kLoad) || !Proves(factor.mask())) return std::nullopt;
  const Expr offset = FlatOffset(factor);
  if (offset.has_loads()) return std::nullopt;
  for (const Expr& axis : stage.inner_axes) {
    const auto linear = AsLinear(offset, axis);
    if (!linear || linear->stride.has_vars()) return std::nullopt;
  }
  return factor;
}

std::pair<DType, DType> DotOperandTypes(const TargetCosts& costs) {
  if (costs.dot_length == 4) return {DType::kU8, DType::kI8};
  return {DType::kI16, DType::kI16};
}

int DotLength(const Contraction& product, const TargetCosts& costs) {
  const bool widens = product.left.type() == DType::kI32 && product.left.is(ExprKind::kCast) &&
                      product.right.is(ExprKind::kCast);
  if (!widens || costs.dot_length == 1) return 1;
  const std::pair types(product.left.operand(0).type(), product.right.operand(0).type());
  if (types == std::pair(DType::kU8, DType::kI8)) return 4;  // See ir/byte_pairs.h.
  return types == DotOperandTypes(costs) ? costs.dot_length : 1;
}

int64_t PanelWidth(const Contraction& product, const TargetCosts& costs) {
  const int64_t lanes = costs.vector_bytes / std::max(ByteWidth(product.right.type()), 4);
  const auto vectors = CeilDiv(Product(Extents(product.columns)), lanes).AsInt();
  if (!vectors || *vectors == 0) return costs.tile_vectors * lanes;
  // Even panels: six vectors make two of three, since a narrow tile reuses less.
  const int64_t panels = (*vectors - 1) / costs.tile_vectors + 1;
  return ((*vectors - 1) / panels + 1) * lanes;
}

}  // namespace weft
