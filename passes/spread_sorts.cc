#include "passes/spread_sorts.h"

namespace weft {

void SpreadSorts(Function& function, const PassContext& context) {
  constexpr char kByMerging[] = "weft.TopKByMerging";
  if (!context.costs.has_many_threads || !context.registry.contains(kByMerging)) return;
  ForEachRegion(function.body, [&](Region& region) {
    for (Node& node : region.nodes) {
      if (node.kind == Node::Kind::kOperator && node.name == "TopK") node.name = kByMerging;
    }
  });
}

}  // namespace weft
