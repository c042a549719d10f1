#include "passes/narrow_broadcasts.h"

#include <algorithm>

#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

void NarrowRegion(Region& region) {
  const Dataflow flow(region);
  for (Node& node : region.nodes) {
    const Stage* map = SoleStage(node);
    const Store* store = map != nullptr ? PlainStore(*map) : nullptr;
    if (store == nullptr || !OnlyKernelsRead(region, flow, store->buffer)) continue;
    const Value wide = store->buffer;
    Indices kept = store->indices;
    for (Expr& axis : kept) {
      // Where the Map was empty, its loads may still be out of range.
      if (!axis.is(ExprKind::kConstant) && !Contains(store->value, axis)) {
        axis = Axis(axis.name(), Min(axis.extent(), 1));
      }
    }
    if (kept == store->indices) continue;
    const Indices spanned = store->indices;
    node = MapNode(kept, store->value, node.locations);
    RedirectLoads(region, flow, wide, [&](const Expr& load) {
      Indices indices = FullIndices(load);
      for (size_t d = 0; d < indices.size(); ++d) {
        if (kept[d] != spanned[d]) indices[d] = 0;
      }
      return node.outputs[0](indices, load.mask());
    });
  }
}

}  // namespace

void NarrowBroadcasts(Function& function, const PassContext& /*context*/) {
  ForEachRegion(function.body, NarrowRegion);
}

}  // namespace weft
