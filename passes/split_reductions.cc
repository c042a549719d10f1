#include "passes/split_reductions.h"

#include <algorithm>
#include <utility>

#include "ir/axes.h"
#include "ir/lowering.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"
#include "passes/fresh_axis.h"

namespace weft {
namespace {

constexpr int64_t kFewestSteps = 1 << 15;
constexpr int64_t kEnoughTasks = 8;
constexpr int64_t kResultsPerVectorTask = 64;
constexpr int64_t kShortestPart = 256;
constexpr int64_t kChunk = 1 << 13;

// The results that one task makes side by side.
int64_t ResultsPerTask(const Stage& stage) {
  if (stage.axes.empty() || Contiguity(stage, stage.axes.back()) <= 0) return 1;
  return std::clamp<int64_t>(Estimate(stage.axes.back().extent()), 1, kResultsPerVectorTask);
}

bool IsWorthSplitting(const Stage& stage) {
  if (stage.primitive != Primitive::kReduce || stage.inner_axes.empty()) return false;
  const int64_t results = Estimate(Product(Extents(stage.axes)), 1);
  const int64_t steps = Estimate(Product(Extents(stage.inner_axes)));
  return results < kEnoughTasks * ResultsPerTask(stage) && steps >= 2 * kShortestPart &&
         results >= static_cast<double>(kFewestSteps) / static_cast<double>(steps);
}

// Leaves `stage` reducing over parts, and returns the axes that number them. Whole rows are the
// best parts, since such a stage can share tiles with its producer.
std::vector<Expr> CutIntoParts(Stage& stage) {
  const Stage whole = stage;
  std::vector<Expr> parts = std::exchange(stage.inner_axes, {});
  const int64_t width = ResultsPerTask(stage);
  const auto part_steps = [&] { return Estimate(Product(Extents(stage.inner_axes))) * width; };
  while (!parts.empty() && part_steps() < kShortestPart) {
    stage.inner_axes.insert(stage.inner_axes.begin(), parts.back());
    parts.pop_back();
  }
  if (!parts.empty() && part_steps() <= 2 * kChunk) return parts;
  const Expr length = Product(Extents(stage.inner_axes));
  const int64_t chunk_length = std::max<int64_t>(kChunk / width, 2);
  const Expr chunk = FreshAxis(whole, "chunk", CeilDiv(length, chunk_length));
  const Expr step = FreshAxis(whole, "step", chunk_length);
  const Expr position = chunk * chunk_length + step;
  const ExprMapper place = Substituter(AsDigitsOf(stage.inner_axes, position));
  for (Accumulator& member : stage.accumulators) {
    member.element = When(position < length, place(member.element), member.identity);
  }
  stage.inner_axes = {step};
  parts.push_back(chunk);
  return WithoutConstants(parts);
}

// Returns the stage of partial results, which `stage` then merges.
Stage Split(Stage& stage) {
  Stage partial = stage;
  stage.inner_axes = CutIntoParts(partial);
  const bool keeps_last = ResultsPerTask(partial) > 1;
  partial.axes.insert(partial.axes.end() - keeps_last, stage.inner_axes.begin(),
                      stage.inner_axes.end());
  partial.stores.clear();
  for (Accumulator& member : stage.accumulators) {
    const Value buffer(Type{member.state.type(), Extents(partial.axes)});
    partial.stores.push_back({buffer, partial.axes, member.state});
    member.element = buffer(partial.axes);
  }
  return partial;
}

}  // namespace

void SplitReductions(Function& function, const PassContext& /*context*/) {
  ForEachRegion(function.body, [](Region& region) {
    std::vector<Node> nodes;
    for (Node& node : region.nodes) {
      Stage* stage = SoleStage(node);
      // A state of type index has no buffer to pass through.
      if (stage != nullptr && IsWorthSplitting(*stage) &&
          std::ranges::none_of(stage->accumulators, [](const Accumulator& x) {
            return x.state.type() == DType::kIndex;
          })) {
        nodes.push_back(KernelNode({.stages = {Split(*stage)}}, node.locations));
        Refresh(node);
      }
      nodes.push_back(std::move(node));
    }
    region.nodes = std::move(nodes);
  });
}

}  // namespace weft
