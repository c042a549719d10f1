#include "passes/keep_weights_narrow.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/bit_fields.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"
#include "passes/products.h"

namespace weft {
namespace {

using enum DType;

// Enough for (level - zero) * scale, with its unpacking and its casts.
constexpr int64_t kCostliestConversion = 12;
// Of the panels in f32. Half of them is the most that saving bandwidth is worth converting for.
constexpr double kLargestShare = 0.6;

// The outermost parts of `x` that are loads, or are narrower than the f32 that they become.
std::vector<Expr> Leaves(const Expr& x) {
  if (!x.has_vars()) return {};
  if (x.is(ExprKind::kLoad) || x.type() == kIndex || BitWidth(x.type()) < 32) return {x};
  std::vector<Expr> leaves;
  for (const Expr& operand : x.operands()) {
    for (const Expr& leaf : Leaves(operand)) {
      if (std::ranges::count(leaves, leaf) == 0) leaves.push_back(leaf);
    }
  }
  return leaves;
}

class Narrower {
 public:
  explicit Narrower(const TargetCosts& costs) : costs_(costs) {}

  bool operator()(Stage& stage, Surroundings& around) {
    const auto product = AsContraction(stage);
    const Stage* packing = product ? around.MapBehind(product->right) : nullptr;
    if (packing == nullptr || product->right.type() != kF32 || product->columns.size() != 1 ||
        !product->batch.empty() || stage.inner_axes.empty()) {
      return false;
    }
    const Expr weights = InlineLoad(*packing, product->right);
    if (!ReadsOnlyConstants(weights) || ArithmeticCost({&weights, 1}) > kCostliestConversion) {
      return false;
    }
    around_ = &around;
    column_ = product->columns[0];
    width_ = PanelWidth(*product, costs_);
    Stage sum{.primitive = stage.primitive,
              .inner_axes = stage.inner_axes,
              .accumulators = stage.accumulators};
    sum.accumulators[0].element = product->left * weights;
    // The stores are left out, so that only inner axes split: into blocks that share a scale.
    if (FieldBits(Leaves(weights), sum.inner_axes.back()) == 0) SplitAxes(sum);
    Expr element = sum.accumulators[0].element;
    if (!element.is(ExprKind::kMul)) return false;
    const int bits = FieldBits(Leaves(element.operand(1)), sum.inner_axes.back());
    if (!IsWorthwhile(element.operand(1), sum.inner_axes, bits)) return false;
    if (bits > 0) {
      const Expr last = sum.inner_axes.back();
      const Expr word = Axis("word", last.extent() / (32 / bits));
      const Expr field = Axis("field", 32 / bits);
      sum.inner_axes.back() = word;
      sum.inner_axes = WithoutConstants(sum.inner_axes);
      sum.inner_axes.push_back(field);
      element = Substitute(element, {{last, word * (32 / bits) + field}});
    }
    Substitution packed;
    for (const Expr& leaf : Leaves(element.operand(1))) {
      if (bits == 0 || !Contains(leaf, sum.inner_axes.back())) {
        packed.emplace_back(leaf, Pack(leaf, sum.inner_axes));
        continue;
      }
      const Expr level = PackFields(leaf, sum.inner_axes, bits);
      for (DType type : {leaf.type(), kF32})
        packed.emplace_back(Cast(type, leaf), Cast(type, level));
    }
    stage.inner_axes = sum.inner_axes;
    stage.accumulators[0].element = QuantizedLeft(element.operand(0), sum.inner_axes.back(), bits) *
                                    Substitute(element.operand(1), packed);
    return true;
  }

 private:
  // The width of the integers along `last`, if nothing else varies with it and they fill words.
  static int FieldBits(std::vector<Expr> leaves, const Expr& last) {
    std::erase_if(leaves, [&](const Expr& leaf) { return !Contains(leaf, last); });
    if (leaves.size() != 1 || !IsInteger(leaves[0].type())) return 0;
    const int bits = BitWidth(leaves[0].type());
    return bits <= 8 && ExactQuotient(last.extent(), 32 / bits) ? bits : 0;
  }

  bool IsWorthwhile(const Expr& weights, const std::vector<Expr>& inner, int bits) const {
    const auto steps = Product(Extents(inner)).AsInt();
    if (!steps || *steps == 0 || !column_.extent().AsInt()) return false;
    double bytes = 0;
    for (const Expr& leaf : Leaves(weights)) {
      if (leaf.type() == kIndex || leaf.type() == kBool) return false;
      const bool has_fields = bits > 0 && Contains(leaf, inner.back());
      bytes += static_cast<double>(Estimate(Product(Extents(UsedBy(leaf, inner))))) *
               (has_fields ? bits / 8.0 : ByteWidth(leaf.type()));
    }
    // Floats that stay in a near cache anyway are quicker to use as they are.
    const int64_t wide = *steps * ByteWidth(kF32);
    return (bits > 0 || wide * Estimate(column_.extent()) > costs_.tile_bytes / 4) &&
           bytes <= kLargestShare * static_cast<double>(wide);
  }

  // A load of `leaf` from panels of its own.
  Expr Pack(const Expr& leaf, const std::vector<Expr>& inner) {
    const auto place = [&](const Expr& panel, const Expr& lane) {
      Indices indices = UsedBy(leaf, inner);
      indices.insert(indices.begin(), panel);
      indices.push_back(lane);
      return indices;
    };
    const Expr panel = Axis("panel", CeilDiv(column_.extent(), width_));
    const Expr lane = Axis("lane", width_);
    const Expr column = panel * width_ + lane;
    const Expr value = When(column < column_.extent(), Substitute(leaf, {{column_, column}}), 0);
    return around_->AddMap(place(panel, lane), value)(place(column_ / width_, column_ % width_));
  }

  // The same, for integers that share words along the last inner axis. Gives an i32.
  Expr PackFields(const Expr& leaf, const std::vector<Expr>& inner, int bits) {
    const int64_t lowest = Scalar::Lowest(leaf.type()).as_int();
    Expr word = Constant(kI32, 0);
    for (int n = 0; n < 32 / bits; ++n) {
      const Expr level = Cast(kI32, Substitute(leaf, {{inner.back(), n}})) - lowest;
      word = word | (level << FieldShift(n, bits));
    }
    return ReadField(Pack(word, inner), inner.back(), bits) + lowest;
  }

  // Activations that were rounded to bytes are read as those, where the target has dot products of
  // bytes. Without VNNI they could overflow against 8-bit weights.
  Expr QuantizedLeft(const Expr& left, const Expr& field, int bits) {
    const Stage* map = around_->MapBehind(left);
    if (bits == 0 || costs_.dot_length < (bits == 8 ? 4 : 2) || map == nullptr) return left;
    const Expr value = InlineLoad(*map, left);
    if (!value.is(ExprKind::kMul) || !value.operand(0).is(ExprKind::kCast)) return left;
    const Expr& bytes = value.operand(0).operand(0);
    const bool are_in_a_row = bytes.type() == kI8 && bytes.is(ExprKind::kLoad) &&
                              StrideOf(FlatOffset(bytes), field) == Expr(1);
    return are_in_a_row && !Contains(value.operand(1), field) ? value : left;
  }

  const TargetCosts& costs_;
  // Of the current Contract.
  Surroundings* around_ = nullptr;
  Expr column_;
  int64_t width_ = 0;
};

}  // namespace

void KeepWeightsNarrow(Function& function, const PassContext& context) {
  if (!context.costs.gathers_operands) Surroundings::Rewrite(function, Narrower(context.costs));
}

}  // namespace weft
