#include "passes/transpose_gathers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/axes.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

constexpr int64_t kFewestChannels = 8;

Indices MovedLast(Indices indices, size_t d) {
  const auto moved = indices.begin() + static_cast<int64_t>(d);
  std::rotate(moved, moved + 1, indices.end());
  return indices;
}

struct Sampling {
  Value source;
  size_t dimension;  // Of the source, along which `channel` runs.
  Expr channel;
};

std::optional<Sampling> Match(const Stage& map) {
  const std::vector<Expr> all = LoadsOf(map);
  const auto gather = std::ranges::find_if(all, [](const Expr& load) {
    return load.buffer().rank() > 1 && FullIndices(load).back().has_loads();
  });
  if (gather == all.end()) return std::nullopt;
  const Value source = gather->buffer();
  const std::vector<Expr> loads = LoadsFrom(map, source);
  // The copy must pay for itself, whatever the sizes that are unknown now.
  for (int64_t unknown : {1, 1024}) {
    const int64_t reads = Estimate(StepsOf(map), unknown) * std::ssize(loads);
    if (loads.size() < 2 || reads < 2 * Estimate(source.size(), unknown)) return std::nullopt;
  }
  const Indices indices = FullIndices(*gather);
  for (size_t d = indices.size(); d-- > 0;) {
    const Expr& channel = indices[d];
    const auto is_shared = [&](const Expr& load) {
      Indices others = FullIndices(load);
      const bool runs_along = std::exchange(others[d], 0) == channel;
      return runs_along && !Contains(FlatOffset(source.shape(), others), channel);
    };
    if (std::ranges::count(map.axes, channel) > 0 &&
        Estimate(channel.extent(), 1) >= kFewestChannels && std::ranges::all_of(loads, is_shared)) {
      return Sampling{source, d, channel};
    }
  }
  return std::nullopt;
}

void TransposeRegion(Region& region) {
  const Dataflow flow(region);
  std::vector<Node> nodes;
  for (Node& node : region.nodes) {
    Stage* map = SoleStage(node);
    const auto match = map != nullptr && PlainStore(*map) != nullptr ? Match(*map) : std::nullopt;
    if (!match) {
      nodes.push_back(node);
      continue;
    }
    const Indices i = MakeAxes("i", match->source.shape());
    nodes.push_back(MapNode(MovedLast(i, match->dimension), match->source(i), node.locations));
    const Value copy = nodes.back().outputs[0];
    ReplaceLoads(*map, match->source, [&](const Expr& load) {
      return copy(MovedLast(FullIndices(load), match->dimension), load.mask());
    });

    Store& store = map->stores[0];
    const size_t d = std::ranges::find(store.indices, match->channel) - store.indices.begin();
    nodes.push_back(MapNode(MovedLast(store.indices, d), store.value, node.locations));
    const Value samples = nodes.back().outputs[0];
    if (OnlyKernelsRead(region, flow, store.buffer)) {
      RedirectLoads(region, flow, store.buffer, [&](const Expr& load) {
        return samples(MovedLast(FullIndices(load), d), load.mask());
      });
    } else {
      store.value = samples(MovedLast(store.indices, d));
      Refresh(node);
      nodes.push_back(node);
    }
  }
  region.nodes = std::move(nodes);
}

}  // namespace

void TransposeGathers(Function& function, const PassContext& /*context*/) {
  ForEachRegion(function.body, TransposeRegion);
}

}  // namespace weft
