#include "passes/narrow_products.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/axes.h"
#include "ir/byte_pairs.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"
#include "passes/products.h"

namespace weft {
namespace {

using enum DType;

// With fewer, repairing the sums takes longer than multiplying bytes saves.
constexpr int64_t kFewestPairsPerSaturation = 400;

class Narrower {
 public:
  Narrower(Surroundings& around, const TargetCosts& costs) : around_(around), costs_(costs) {}

  bool Run(Stage& stage) {
    const auto factors = AsSumOfProducts(stage);
    if (!factors) return false;
    auto product = AsContraction(stage);
    if (!product) return NarrowWindow(stage, (*factors)[0], (*factors)[1]);
    if (!IsNarrow(product->left, stage) || !IsNarrow(product->right, stage)) return false;
    // Weights will be on the right once they are constants. Until then, their axes must come last.
    if (around_.IsWeight(product->left) && !around_.IsWeight(product->right)) {
      std::ranges::stable_partition(stage.axes, [&](const Expr& axis) {
        return std::ranges::count(product->rows, axis) == 0;
      });
      product = AsContraction(stage);
    }
    Narrow(stage, *product);
    return true;
  }

 private:
  // What must be added to `x`, and to the zero of its padding, to bring both into [0, 255].
  std::optional<Expr> Offset(const Expr& x) {
    if (x.is(ExprKind::kCast)) {
      const DType from = x.operand(0).type();
      if (from == kU8 || from == kI8) return Constant(kI32, from == kI8 ? 128 : 0);
    } else if (x.is(ExprKind::kSub) && x.operand(0).is(ExprKind::kCast)) {
      const Bounds range = x.operand(0).bounds();
      const Bounds zero_point = x.operand(1).bounds();
      const auto offset = Offset(x.operand(0));
      if (offset && zero_point.lower >= range.lower && zero_point.upper <= range.upper) {
        return *offset + x.operand(1);
      }
    } else if (const Stage* map = around_.MapBehind(x)) {
      return Offset(InlineLoad(*map, x.buffer()(x.indices())));
    }
    return std::nullopt;
  }

  bool IsNarrow(const Expr& factor, const Stage& stage) {
    if (factor.type() != kI32 || AsStridedLoad(factor, stage) != factor) return false;
    const auto offset = Offset(factor);
    return offset && !VariesWith(*offset, stage.inner_axes);
  }

  // What is added to an element to fit it in `type`.
  Expr Shift(const Expr& load, DType type) {
    if (type == kI16) return Constant(kI32, 0);
    return Offset(load).value_or(0) - (type == kI8 ? 128 : 0);
  }

  Expr Shifted(const Expr& load, DType type) {
    const Indices i = MakeAxes("i", load.buffer().shape());
    const Expr element = load.buffer()(i);
    const Value shifted = around_.AddMap(i, Cast(type, element + Shift(element, type)));
    return Cast(kI32, shifted(FullIndices(load), load.mask()));
  }

  // `scale` times the sum of `factor` over the inner axes.
  Expr ScaledSum(const Expr& scale, const Expr& factor, Stage stage) {
    if (scale.AsInt() == 0) return scale;
    std::erase_if(stage.axes, [&](const Expr& axis) { return !Contains(factor, axis); });
    const Value sums(Type{kI32, Extents(stage.axes)});
    stage.primitive = Primitive::kReduce;
    stage.accumulators[0].element = factor;
    stage.stores = {{sums, stage.axes, stage.accumulators[0].state}};
    return scale * around_.Add(stage)(stage.axes);
  }

  // Whether the right operand is a constant matrix of bytes, of which few pairs could saturate.
  bool SeldomSaturates(const Stage& stage, const Contraction& product) const {
    if (stage.inner_axes.size() != 1 || product.columns.size() != 1 || !product.batch.empty())
      return false;
    Expr x = product.right;
    for (;;) {
      if (const Stage* map = around_.MapBehind(x)) {
        x = InlineLoad(*map, x);
      } else if (x.is(ExprKind::kSub) || x.is(ExprKind::kCast)) {
        x = Expr(x.operand(0));
      } else {
        break;
      }
    }
    const Tensor* bytes = x.is(ExprKind::kLoad) ? x.buffer().constant() : nullptr;
    if (bytes == nullptr || BitWidth(x.type()) != 8 || !Proves(x.mask())) return false;
    const Expr& step = stage.inner_axes[0];
    const Expr& column = product.columns[0];
    const auto down = StrideOf(FlatOffset(x), step).value_or(step).AsInt();
    const auto across = StrideOf(FlatOffset(x), column).value_or(column).AsInt();
    const auto depth = step.extent().AsInt();
    const auto columns = column.extent().AsInt();
    if (!down || !across || !depth || !columns || FlatOffset(x) != step * *down + column * *across)
      return false;
    const auto weight = [&](int64_t k, int64_t n) {
      const uint8_t byte = bytes->data<uint8_t>()[k * *down + n * *across];
      return (byte ^ (x.type() == kI8 ? 128 : 0)) - 128;
    };
    int64_t saturating = 0;
    for (int64_t k = 0; k + 1 < *depth; k += 2) {
      for (int64_t n = 0; n < *columns; ++n)
        saturating += CanSaturate(weight(k, n), weight(k + 1, n));
    }
    return saturating * kFewestPairsPerSaturation < *depth / 2 * *columns;
  }

  // With a = left + p and b = right + q, the sum of left * right is that of ab - pb - qa + pq.
  void Narrow(Stage& stage, const Contraction& product) {
    const auto [left_type, right_type] = costs_.dot_length == 2 && SeldomSaturates(stage, product)
                                             ? std::pair(kU8, kI8)
                                             : DotOperandTypes(costs_);
    const Expr a = Shifted(product.left, left_type);
    const Expr b = Shifted(product.right, right_type);
    const Expr p = Shift(product.left, left_type);
    const Expr q = Shift(product.right, right_type);
    const Expr& sum = stage.accumulators[0].state;
    Expr corrected = sum - ScaledSum(p, b, stage);
    corrected = corrected - ScaledSum(q, a, stage);
    corrected = corrected + p * q * Cast(kI32, Product(Extents(stage.inner_axes)));
    for (Store& store : stage.stores) MapExprs(store, Substituter({{sum, corrected}}));
    stage.accumulators[0].element = a * b;
  }

  // A depthwise convolution reads its input as bytes, and its weights as i16, which is enough for
  // the back end to choose a product of halves.
  bool NarrowWindow(Stage& stage, const Expr& data, const Expr& weights) {
    if (data.type() != kI32 || !data.is(ExprKind::kLoad) || !IsNarrow(weights, stage)) return false;
    const auto offset = Offset(data);
    if (!offset || offset->has_vars()) return false;
    const Expr bytes = Shifted(data, kU8);
    const Expr centred = offset->AsInt() == 0 ? bytes : Select(data.mask(), bytes - *offset, 0);
    stage.accumulators[0].element = centred * Shifted(weights, kI16);
    return true;
  }

  Surroundings& around_;
  const TargetCosts& costs_;
};

}  // namespace

void NarrowProducts(Function& function, const PassContext& context) {
  if (context.costs.dot_length == 1) return;
  Surroundings::Rewrite(function, [&](Stage& stage, Surroundings& around) {
    return Narrower(around, context.costs).Run(stage);
  });
}

}  // namespace weft
