#include "passes/split_appends.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/algebra.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

// The n for which `condition` is `axis` < n, cut to the range of the axis.
std::optional<Expr> PrefixLength(const Expr& condition, const Expr& axis) {
  if (!condition.is(ExprKind::kLt) || condition.operand(0).type() != DType::kIndex) return {};
  const auto excess = AsLinear(condition.operand(0) - condition.operand(1), axis);
  if (!excess || excess->stride != Expr(1) || excess->base.has_vars() || excess->base.has_loads()) {
    return {};
  }
  return Clamp(-excess->base, 0, axis.extent());
}

// `map` over `length` points of its axis number `k`, from `start`.
Stage Part(Stage map, size_t k, const Expr& start, const Expr& length) {
  const Expr whole = std::exchange(map.axes[k], Axis(map.axes[k].name(), length));
  MapBody(map, Substituter({{whole, start + map.axes[k]}}));
  map.axes = WithoutConstants(map.axes);
  return map;
}

void Split(Node& node, const std::vector<Value>& parameters) {
  const Stage* map = SoleStage(node);
  const Store* store = map != nullptr ? PlainStore(*map) : nullptr;
  if (store == nullptr || !store->value.is(ExprKind::kSelect)) return;
  const Expr& condition = store->value.operand(0);
  const Expr& first = store->value.operand(1);
  if (!first.is(ExprKind::kLoad) || first.mask() != condition ||
      first.indices() != store->indices || std::ranges::count(parameters, first.buffer()) == 0) {
    return;
  }
  for (size_t k = 0; k < map->axes.size(); ++k) {
    const std::optional<Expr> kept = PrefixLength(condition, map->axes[k]);
    // A part of fixed size is not the result of the call before.
    if (!kept || kept->AsInt()) continue;
    Stage copy = *map;
    copy.stores[0].value = first.buffer()(store->indices);
    Stage rest = *map;
    rest.stores[0].value = store->value.operand(2);
    node.kernel.stages = {Part(copy, k, 0, *kept),
                          Part(rest, k, *kept, map->axes[k].extent() - *kept)};
    return Refresh(node);
  }
}

}  // namespace

void SplitAppends(Function& function, const PassContext& /*context*/) {
  Region& body = function.body;
  const Dataflow flow(body);
  for (const Value& result : body.results) {
    const int position = flow.producer(result);
    if (position >= 0) Split(body.nodes[position], body.parameters);
  }
}

}  // namespace weft
