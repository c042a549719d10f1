#include "codegen_cuda/tile_plans.h"

#include <algorithm>

#include "codegen_cuda/block_program.h"
#include "codegen_cuda/intrinsics.h"
#include "ir/axes.h"

namespace weft::cuda {
namespace {

constexpr TileShape kShapes[] = {
    {1, 1, 8, 1}, {1, 1, 4, 1}, {1, 2, 4, 1}, {2, 1, 4, 1}, {1, 3, 4, 1},
    {2, 1, 2, 1}, {2, 2, 2, 2}, {2, 3, 2, 1}, {2, 2, 1, 2}, {4, 1, 1, 2},
    {4, 1, 2, 1}, {4, 2, 1, 2}, {4, 3, 1, 2},
};
constexpr int64_t kMostParts = 16;

// Times are in cycles.
constexpr int kSchedulers = 4;  // Of a multiprocessor.
constexpr int64_t kStepTime = 340;
constexpr int64_t kLoneStepTime = 480;  // With no other warp to hide its latencies.
constexpr int64_t kBytesPerCycle = 48;  // Into one multiprocessor.
constexpr int64_t kGpuBytesPerCycle = 2800;
constexpr int64_t kBlockTime = 700;
constexpr int64_t kLaunchTime = 3000;

// Another variant of a kernel has to save this much to be worth compiling.
constexpr double kSmallestGain = 1.1;

struct Candidate {
  TileShape shape;
  bool splits;

  Expr Tiles(const ProductSize& size) const {
    return size.batch * CeilDiv(size.rows, shape.row_slabs * kSlabWidth) *
           CeilDiv(size.columns, shape.column_slabs * kSlabWidth);
  }

  Expr Stages(const ProductSize& size) const { return CeilDiv(size.depth, shape.stage_depth()); }

  Expr Parts(const ProductSize& size) const {
    if (!splits) return 1;
    const Expr most = Min(kMultiprocessors / Max(Tiles(size), 1), Min(Stages(size), kMostParts));
    return Max(most, 1);
  }

  Expr Time(const ProductSize& size) const {
    const Expr parts = Parts(size);
    const Expr stages = CeilDiv(Stages(size), parts);
    const Expr waves = CeilDiv(Tiles(size) * parts, kMultiprocessors);
    const int64_t bytes = int64_t{shape.stage_elements()} * size.operand_bytes;
    const int64_t stage_time =
        std::max(shape.steps * shape.warps() / kSchedulers * kStepTime, bytes / kBytesPerCycle);
    const Expr computing =
        Max(waves * (stages * stage_time + kBlockTime), stages * shape.steps * kLoneStepTime);
    const Expr loading = Tiles(size) * Stages(size) * bytes / kGpuBytesPerCycle;
    const Expr partial_bytes = size.batch * size.rows * size.columns * parts * 2 * size.sum_bytes;
    return Max(computing, loading + kBlockTime) +
           Select(parts > 1, kLaunchTime + partial_bytes / kGpuBytesPerCycle, 0);
  }
};

bool Fits(const TileShape& shape, const ProductSize& size) {
  return 2 * shape.stage_elements() * size.operand_bytes <= kPortableSharedBytes &&
         shape.warps() * kSlabWidth * kSumsPitch * size.sum_bytes <= kPortableSharedBytes;
}

// Stand-ins for sizes that are known only at run time: few rows, more, and many.
ProductSize Sample(ProductSize size, int64_t scale) {
  constexpr int64_t kFewRows = 16;
  for (Expr* width : {&size.rows, &size.columns}) {
    if (!width->AsInt()) *width = std::max(Estimate(*width, 1), kFewRows) * scale;
  }
  size.batch = Estimate(size.batch, 1);
  size.depth = Estimate(size.depth);
  return size;
}

}  // namespace

std::vector<TilePlan> PlanTiles(const ProductSize& size) {
  std::vector<Candidate> candidates;
  for (const TileShape& shape : kShapes) {
    if (!Fits(shape, size)) continue;
    for (bool splits : {false, true}) candidates.push_back({shape, splits});
  }
  std::vector<Candidate> kept;
  for (int64_t scale : {1, 8, 64}) {
    const ProductSize sample = Sample(size, scale);
    const auto time = [&](const Candidate& x) {
      return static_cast<double>(*x.Time(sample).AsInt());
    };
    const Candidate best = std::ranges::min(candidates, {}, time);
    if (kept.empty() || time(best) * kSmallestGain < time(std::ranges::min(kept, {}, time))) {
      kept.push_back(best);
    }
  }
  Expr least = kept[0].Time(size);
  for (const Candidate& candidate : kept) least = Min(least, candidate.Time(size));
  std::vector<TilePlan> plans;
  Expr is_open = true;
  for (const Candidate& candidate : kept) {
    const Expr is_best = &candidate == &kept.back() ? true : candidate.Time(size) <= least;
    plans.push_back({candidate.shape, candidate.Parts(size), is_open & is_best});
    is_open = is_open & !is_best;
  }
  return plans;
}

}  // namespace weft::cuda
