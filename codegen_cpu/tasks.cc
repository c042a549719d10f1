#include "codegen_cpu/tasks.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen_cpu/stage_loops.h"
#include "codegen_cpu/transpose.h"
#include "ir/axes.h"
#include "ir/traverse.h"

namespace weft::cpu {
namespace {

constexpr int64_t kStepsPerTask = 4096;
constexpr int64_t kVectorsPerRun = 4;
// Each step of a Scatter lands elsewhere, so a run has to be long enough for prefetching.
constexpr int64_t kScatteredRun = 1024;

}  // namespace

Kernel CutIntoTasks(Stage stage, const CpuMachine& machine) {
  const int64_t lanes = machine.vector_bytes / 4;
  const bool is_serial = stage.primitive == Primitive::kSerial;
  const auto transposed = TransposedAxis(stage, machine);
  const auto sliding = SlidingAxis(stage);
  int64_t steps = is_serial ? kStepsPerTask / 16
                            : Estimate(Product(Extents(stage.inner_axes))) *
                                  std::max<int64_t>(std::ssize(stage.stores), 1);
  // A transposing task is a square, so that it uses the whole of each cache line on both sides.
  if (transposed) steps *= lanes * kVectorsPerRun;

  Kernel kernel{.tiled = true};
  Substitution positions;
  std::vector<Expr> local_axes;
  for (auto axis = stage.axes.rbegin(); axis != stage.axes.rend(); ++axis) {
    const bool has_vectors =
        axis == stage.axes.rbegin() && !is_serial && (sliding || !VectorizesInnerAxis(stage));
    int64_t length = static_cast<int64_t>(std::bit_floor(
        static_cast<uint64_t>(std::max<int64_t>(kStepsPerTask / std::max<int64_t>(steps, 1), 1))));
    if (has_vectors || *axis == transposed) length = std::max(length, lanes * kVectorsPerRun);
    if (has_vectors && !stage.inner_axes.empty() && stage.accumulators.empty()) {
      length = std::max(length, kScatteredRun);
    }
    const Expr& extent = axis->extent();
    const bool is_whole = extent.bounds().upper < 2 * length || *axis == sliding;
    if (*axis != transposed)
      steps *= is_whole ? Estimate(extent) : std::min(length, Estimate(extent));
    if (is_whole) {
      local_axes.insert(local_axes.begin(), *axis);
      continue;
    }
    const Expr chunk = Axis(axis->name() + "_task", CeilDiv(extent, length));
    const Expr local = Axis(axis->name(), ChunkExtent(extent, length, chunk));
    kernel.tile_axes.insert(kernel.tile_axes.begin(), chunk);
    local_axes.insert(local_axes.begin(), local);
    positions.emplace_back(*axis, chunk * length + local);
  }
  MapBody(stage, Substituter(positions));
  stage.axes = WithoutConstants(local_axes);
  kernel.tile_axes = WithoutConstants(kernel.tile_axes);
  kernel.stages.push_back(std::move(stage));
  return kernel;
}

}  // namespace weft::cpu
