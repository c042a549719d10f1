#include "codegen_cuda/split_stage.h"

#include <algorithm>
#include <utility>

#include "codegen_cuda/block_program.h"
#include "codegen_cuda/intrinsics.h"
#include "codegen_cuda/stage_rounds.h"
#include "ir/axes.h"
#include "ir/lowering.h"

namespace weft::cuda {
namespace {

constexpr int64_t kChunkSteps = 4096;
constexpr int64_t kFewestChunks = 4;
constexpr int64_t kFewestParallelUpdates = 64;
constexpr int64_t kOwners = 1024;

// Gives a stage one copy of its state for each of its points, in new buffers.
std::vector<Value> StoreState(Stage& stage, const Indices& indices) {
  std::vector<Value> buffers;
  stage.stores.clear();
  for (const Accumulator& member : stage.accumulators) {
    buffers.emplace_back(Type{member.state.type(), Extents(indices)});
    stage.stores.push_back({buffers.back(), indices, member.state});
  }
  return buffers;
}

Tuple ReadState(const std::vector<Value>& buffers, const Indices& indices,
                const Expr& mask = true) {
  Tuple state;
  for (const Value& buffer : buffers) state.push_back(buffer(indices, mask));
  return state;
}

void SetElements(Stage& stage, const Tuple& elements) {
  for (size_t i = 0; i < elements.size(); ++i) stage.accumulators[i].element = elements[i];
}

Indices With(Indices axes, const Indices& more) {
  axes.insert(axes.end(), more.begin(), more.end());
  return axes;
}

std::vector<Launch> ScheduleAll(const std::vector<Stage>& stages, std::vector<Value> workspace) {
  std::vector<Launch> launches;
  for (const Stage& stage : stages) launches.push_back(ScheduleStage(stage));
  launches[0].workspace = std::move(workspace);
  return launches;
}

// Scans each chunk, then the chunks' totals, then puts the two together.
std::vector<Launch> ScanChunks(const Stage& stage) {
  const Expr& step = stage.inner_axes[0];
  const Expr chunk = Axis("chunk_number", CeilDiv(step.extent(), kChunkSteps));
  Stage first = stage;
  first.axes = WithoutConstants(With({chunk}, stage.axes));
  first.inner_axes = {Axis("step", kChunkSteps)};
  const Expr position = chunk * kChunkSteps + first.inner_axes[0];
  for (Accumulator& member : first.accumulators) {
    member.element = When(position < step.extent(), Substitute(member.element, {{step, position}}),
                          member.identity);
  }
  std::vector<Value> workspace = StoreState(first, With(stage.axes, {chunk, first.inner_axes[0]}));
  Stage second = stage;
  second.inner_axes = WithoutConstants({chunk});
  SetElements(second, ReadState(workspace, With(stage.axes, {chunk, kChunkSteps - 1})));
  const std::vector<Value> totals = StoreState(second, With(stage.axes, {chunk}));

  const Expr own = step / kChunkSteps;
  Tuple before = ReadState(totals, With(stage.axes, {own - 1}), own > 0);
  for (size_t i = 0; i < before.size(); ++i) {
    before[i] = Select(own > 0, before[i], stage.accumulators[i].identity);
  }
  const Tuple within = ReadState(workspace, With(stage.axes, {own, step % kChunkSteps}));
  const Stage third = {.axes = With(stage.axes, {step}),
                       .stores = StoresWith(stage, Combine(stage, before, within))};
  workspace.insert(workspace.end(), totals.begin(), totals.end());
  return ScheduleAll({first, second, third}, workspace);
}

// Of the stores to one place only the last counts, and an atomic maximum finds which that is.
std::vector<Launch> ScatterLastWins(const Stage& stage) {
  const Store& store = stage.stores[0];
  const Expr& offset = store.indices[0];
  const Value last(Type{DType::kI64, {store.buffer.size()}});
  const Expr step = Cast(DType::kI64, FlatOffset(Extents(stage.inner_axes), stage.inner_axes));
  const Indices updates = With(stage.inner_axes, stage.axes);

  const Stmt claim = If(store.mask, {Perform(kAtomicMax, {}, {step}, {{last, offset}})});
  const Stmt clear = If(store.mask, {Perform(kAtomicClear, {}, {}, {{last, offset}})});
  Store winner = store;
  winner.mask = store.mask & Eq(last({offset}, store.mask), step);
  return ScheduleAll({{.primitive = Primitive::kSerial, .axes = updates, .body = {clear}},
                      {.primitive = Primitive::kSerial, .axes = updates, .body = {claim}},
                      {.axes = updates, .stores = {winner}}},
                     {last});
}

// Each of many threads goes through all the updates, but waits for memory only on those to the
// places that it owns.
Stage ScatterByOwner(Stage stage) {
  const Expr owner = stage.axes.emplace_back(Axis("owner", kOwners));
  Store& store = stage.stores[0];
  const Expr is_own = Eq(store.indices[0] % kOwners, owner);
  store.value = Guard(store.value, is_own);
  store.mask = store.mask & is_own;
  return stage;
}

std::vector<Launch> ScheduleScatter(const Stage& stage) {
  if (stage.stores.size() != 1) return {ScheduleStage(stage)};
  const Store& store = stage.stores[0];
  std::vector<Expr> own_loads = LoadsOf(stage);
  std::erase_if(own_loads, [&](const Expr& load) { return load.buffer() != store.buffer; });
  if (own_loads.empty()) return ScatterLastWins(stage);
  const bool only_updates_in_place = std::ranges::all_of(own_loads, [&](const Expr& load) {
    return FlatOffset(load) == store.indices[0] && !Contains(store.mask, load);
  });
  const bool has_few_points = Product(Extents(stage.axes)).bounds().upper < kWarpSize;
  return {ScheduleStage(only_updates_in_place && has_few_points ? ScatterByOwner(stage) : stage)};
}

}  // namespace

std::vector<Launch> ScheduleInPhases(const Stage& original) {
  const Stage stage = Normalize(original);
  const int64_t steps = Estimate(Product(Extents(stage.inner_axes)));
  const int64_t points = Estimate(Product(Extents(stage.axes)));
  if (stage.primitive == Primitive::kScatter && steps >= kFewestParallelUpdates)
    return ScheduleScatter(stage);
  if (stage.primitive == Primitive::kScan && steps >= kFewestChunks * kChunkSteps &&
      points < kMultiprocessors) {
    return ScanChunks(stage);
  }
  return {ScheduleStage(original)};
}

}  // namespace weft::cuda
