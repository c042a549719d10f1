#include "passes/products.h"

#include <algorithm>
#include <utility>

#include "ir/algebra.h"
#include "ir/traverse.h"

namespace weft {

std::optional<std::array<Expr, 2>> AsSumOfProducts(const Stage& stage) {
  if (stage.accumulators.size() != 1 || stage.inner_axes.empty()) return std::nullopt;
  const auto& [state, incoming, identity, element, combine] = stage.accumulators[0];
  if (!element.is(ExprKind::kMul) || element.type() == DType::kIndex ||
      combine != state + incoming || identity != Constant(state.type(), 0)) {
    return std::nullopt;
  }
  return std::array{element.operand(0), element.operand(1)};
}

Indices UsedBy(const Expr& x, Indices axes) {
  std::erase_if(axes, [&](const Expr& axis) { return !Contains(x, axis); });
  return axes;
}

int64_t Sharers(const Expr& x, const Expr& axis) {
  for (const Expr& quotient : Collect(x, ExprKind::kFloorDiv)) {
    const Expr& n = quotient.operand(1);
    if (quotient.operand(0) == axis && n.AsInt() && ExactQuotient(axis.extent(), n) &&
        !Contains(Substitute(x, {{quotient, Local("quotient", DType::kIndex)}}), axis)) {
      return n.constant().as_int();
    }
  }
  return 1;
}

void Surroundings::Rewrite(Function& function,
                           const std::function<bool(Stage&, Surroundings&)>& rewrite) {
  ForEachRegion(function.body, [&](Region& region) {
    Surroundings around(region);
    for (Node node : region.nodes) {
      const size_t known = around.nodes_.size();
      around.locations_ = node.locations;
      if (Stage* stage = SoleStage(node); stage != nullptr && rewrite(*stage, around)) {
        Refresh(node);
      } else {
        around.nodes_.resize(known);
      }
      around.nodes_.push_back(std::move(node));
    }
    region.nodes = std::move(around.nodes_);
  });
}

const Stage* Surroundings::MapBehind(const Expr& x) const {
  const int position = x.is(ExprKind::kLoad) ? flow_.producer(x.buffer()) : -1;
  const Stage* stage = position < 0 ? nullptr : SoleStage(region_.nodes[position]);
  return stage != nullptr && PlainStore(*stage) != nullptr ? stage : nullptr;
}

bool Surroundings::IsWeight(const Expr& x) const {
  return std::ranges::all_of(Collect(x, ExprKind::kLoad), [&](const Expr& load) {
    const Stage* map = MapBehind(load);
    return map != nullptr ? IsWeight(map->stores[0].value) : load.buffer().is_literal();
  });
}

Value Surroundings::Add(Stage stage) {
  return nodes_.emplace_back(KernelNode({.stages = {std::move(stage)}}, locations_)).outputs[0];
}

Value Surroundings::AddMap(const Indices& indices, const Expr& value) {
  return nodes_.emplace_back(MapNode(indices, value, locations_)).outputs[0];
}

}  // namespace weft
