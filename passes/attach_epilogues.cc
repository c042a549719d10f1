#include "passes/attach_epilogues.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/axes.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

// Solves `load` for the axes of `map`, given the indices at which its buffer is written. Each index
// must be a mixed-radix number, such as head * 64 + i, whose digits are axes that span it.
std::optional<Substitution> Invert(const Stage& map, const Expr& load, const Indices& written) {
  if (!Proves(load.mask())) return std::nullopt;
  const Indices indices = FullIndices(load);
  std::vector<Expr> unsolved = map.axes;
  Substitution solution;
  for (size_t d = 0; d < indices.size(); ++d) {
    std::vector<Expr> digits;
    Expr number = 0;
    Expr radix = 1;
    while (number != indices[d]) {
      const auto digit = std::ranges::find_if(
          unsolved, [&](const Expr& axis) { return StrideOf(indices[d], axis) == radix; });
      if (digit == unsolved.end()) return std::nullopt;
      number = number + *digit * radix;
      radix = radix * digit->extent();
      digits.insert(digits.begin(), *digit);
      unsolved.erase(digit);
    }
    if (radix != load.buffer().shape()[d]) return std::nullopt;
    std::ranges::copy(AsDigitsOf(digits, written[d]), std::back_inserter(solution));
  }
  if (!unsolved.empty()) return std::nullopt;
  return solution;
}

std::optional<Stage> Attach(const Stage& producer, const Value& buffer, Stage map) {
  SplitAxes(map);
  const std::vector<Expr> loads = LoadsFrom(map, buffer);
  if (loads.size() != 1) return std::nullopt;
  Stage result = producer;
  result.stores.clear();
  for (const Store& store : producer.stores) {
    if (store.buffer != buffer) {
      result.stores.push_back(store);
      continue;
    }
    auto solution = Invert(map, loads[0], store.indices);
    if (!solution || !Proves(store.mask)) return std::nullopt;
    solution->emplace_back(loads[0], store.value);
    for (Store attached : map.stores) {
      MapExprs(attached, Substituter(*solution));
      result.stores.push_back(std::move(attached));
    }
  }
  return result;
}

void AttachRegion(Region& region) {
  Dataflow flow(region);
  for (int position = 0; position < std::ssize(region.nodes); ++position) {
    Node& node = region.nodes[position];
    Stage* map = SoleStage(node);
    if (map == nullptr || map->primitive != Primitive::kMap) continue;
    std::vector<Value> inputs = node.inputs;
    std::ranges::sort(inputs, std::greater(), [&](const Value& x) { return flow.producer(x); });
    for (const Value& input : inputs) {
      const int source = flow.producer(input);
      if (source < 0 || flow.is_result(input)) continue;
      Node& producer = region.nodes[source];
      const Stage* stage = SoleStage(producer);
      if (stage == nullptr || stage->primitive == Primitive::kMap) continue;
      // The producer moves here, so nothing in between may need it, nor may the Map need the rest.
      const bool can_move = std::ranges::all_of(producer.outputs, [&](const Value& output) {
        const std::vector<int> readers = flow.readers(output);
        return output == input ? readers.size() == 1 : readers.empty() || readers[0] > position;
      });
      auto fused = can_move ? Attach(*stage, input, *map) : std::nullopt;
      if (!fused) continue;
      flow.Remove(source, producer);
      flow.Remove(position, node);
      *map = *std::move(fused);
      MergeLocations(producer, node);
      Refresh(node);
      flow.Add(position, node);
      Discard(producer);
      break;
    }
  }
  Sweep(region);
}

}  // namespace

void AttachEpilogues(Function& function, const PassContext& /*context*/) {
  ForEachRegion(function.body, AttachRegion);
}

}  // namespace weft
