#include "passes/narrow_products.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

using enum DType;

class Narrower {
 public:
  Narrower(Region& region, const TargetCosts& costs)
      : region_(region), flow_(region), costs_(costs) {}

  void Run() {
    for (const Node& original : region_.nodes) {
      Node node = original;
      Stage* stage = SoleStage(node);
      if (const auto product = stage != nullptr ? AsContraction(*stage) : std::nullopt) {
        locations_ = node.locations;
        Narrow(*stage, *product);
        Refresh(node);
      }
      nodes_.push_back(std::move(node));
    }
    region_.nodes = std::move(nodes_);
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
    } else if (x.is(ExprKind::kLoad) && flow_.producer(x.buffer()) >= 0) {
      const Stage* map = SoleStage(region_.nodes[flow_.producer(x.buffer())]);
      if (map != nullptr && PlainStore(*map) != nullptr)
        return Offset(InlineLoad(*map, x.buffer()(x.indices())));
    }
    return std::nullopt;
  }

  bool IsNarrow(const Expr& factor, const Stage& stage) {
    if (factor.type() != kI32 || AsStridedLoad(factor, stage) != factor) return false;
    const auto offset = Offset(factor);
    return offset && std::ranges::none_of(stage.inner_axes, [&](const Expr& axis) {
             return Contains(*offset, axis);
           });
  }

  // What is added to an element to fit it in `type`.
  Expr Shift(const Expr& load, DType type) {
    if (type == kI16) return Constant(kI32, 0);
    return Offset(load).value_or(0) - (type == kI8 ? 128 : 0);
  }

  Expr Shifted(const Expr& load, DType type) {
    const Indices i = MakeAxes("i", load.buffer().shape());
    const Expr element = load.buffer()(i);
    nodes_.push_back(MapNode(i, Cast(type, element + Shift(element, type)), locations_));
    return Cast(kI32, nodes_.back().outputs[0](FullIndices(load)));
  }

  // `scale` times the sum of `factor` over the inner axes.
  Expr ScaledSum(const Expr& scale, const Expr& factor, Stage stage) {
    if (scale.AsInt() == 0) return scale;
    std::erase_if(stage.axes, [&](const Expr& axis) { return !Contains(factor, axis); });
    const Value sums(Type{kI32, Extents(stage.axes)});
    stage.primitive = Primitive::kReduce;
    stage.accumulators[0].element = factor;
    stage.stores = {{sums, stage.axes, stage.accumulators[0].state}};
    nodes_.push_back(KernelNode({.stages = {stage}}, locations_));
    return scale * sums(stage.axes);
  }

  // With a = left + p and b = right + q, the sum of left * right is that of ab - pb - qa + pq.
  void Narrow(Stage& stage, const Contraction& product) {
    if (stage.inner_axes.empty() || !IsNarrow(product.left, stage) ||
        !IsNarrow(product.right, stage))
      return;
    const auto [left_type, right_type] = DotOperandTypes(costs_);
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

  Region& region_;
  const Dataflow flow_;
  const TargetCosts& costs_;
  std::vector<Node> nodes_;
  std::vector<std::string> locations_;
};

}  // namespace

void NarrowProducts(Function& function, const PassContext& context) {
  if (context.costs.dot_length == 1) return;
  ForEachRegion(function.body, [&](Region& region) { Narrower(region, context.costs).Run(); });
}

}  // namespace weft
