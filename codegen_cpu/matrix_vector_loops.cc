#include "codegen_cpu/matrix_vector_loops.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "codegen_cpu/vector_loop.h"
#include "ir/axes.h"
#include "ir/lowering.h"
#include "ir/traverse.h"

namespace weft::cpu {
namespace {

constexpr int kFloatsPerLine = kCacheLineBytes / 4;
// A part is also how far ahead to prefetch. Any further gets in the way of the processor's own.
constexpr int kRowsPerPart = 8;
constexpr int kMostVectors = 32;
constexpr int64_t kShortRow = 256;

// Lane i of the result is the total of all lanes of sums[i].
Expr TotalEach(Tuple sums) {
  const int lanes = sums[0].lanes();
  for (int distance = 1; distance < lanes; distance *= 2) {
    const Expr is_second = Lane(lanes) % (2 * distance) >= distance;
    Tuple merged;
    for (size_t i = 0; i < sums.size(); i += 2) {
      merged.push_back(Select(is_second, sums[i + 1], sums[i]) +
                       Shuffle(Select(is_second, sums[i], sums[i + 1]), distance));
    }
    sums = std::move(merged);
  }
  return sums[0];
}

class Scheduler {
 public:
  // The products along `vector` share the matrix, so each part of it serves all while it is near.
  Scheduler(const Stage& stage, Expr matrix, Expr vector, const CpuMachine& machine)
      : stage_(stage),
        element_(stage.accumulators[0].element),
        matrix_(std::move(matrix)),
        vector_(std::move(vector)),
        column_(stage.axes.back()),
        step_(stage.inner_axes[0]),
        lanes_(machine.vector_bytes / 4) {}

  // Each row of the matrix adds to all the results.
  Block AddRows() const {
    const Expr part = Axis("part", CeilDiv(step_.extent(), kRowsPerPart));
    const Expr row = Axis("part_row", ChunkExtent(step_.extent(), kRowsPerPart, part));
    const Expr element = Substitute(element_, {{step_, part * kRowsPerPart + row}});
    const Expr ahead = (part + 1) * kRowsPerPart + Spread(row, kRowsPerPart);
    const Value totals(Type{DType::kF32, {kMostVectors, kSumsInFlight * lanes_}});
    Block block = {Allocate(totals, MemorySpace::kStack)};
    Append(block, VectorLoop(column_, lanes_, kSumsInFlight, [&](std::span<const Slice> slices) {
             const Tuple sums = Sums(std::ssize(slices));
             Block step;
             Tuple earlier;
             Tuple next;
             std::vector<Store> clear;
             std::vector<Store> keep;
             std::vector<Store> finish;
             for (size_t i = 0; i < slices.size(); ++i) {
               if (i * lanes_ % kFloatsPerLine == 0)
                 step.push_back(
                     Prefetch({matrix_.buffer(), OffsetAt(InLane(slices[i], column_, 0), ahead)}));
               const Indices place = {vector_, i * lanes_ + Lane(lanes_)};
               clear.push_back({totals, place, Constant(DType::kF32, 0)});
               earlier.push_back(totals(place));
               next.push_back(sums[i] + slices[i](element));
               keep.push_back({totals, place, sums[i]});
               std::ranges::move(StoresOf(totals(place), slices[i]), std::back_inserter(finish));
             }
             step.push_back(AssignAll(sums, next));
             const Block add = {AssignAll(sums, earlier), For(row, step), WriteAll(keep)};
             return Block{For(vector_, {WriteAll(clear)}), For(part, {For(vector_, add)}),
                          For(vector_, {WriteAll(finish)})};
           }));
    return block;
  }

  // Each row of the matrix makes one result, and as many rows as there are lanes go together.
  Block DotRows() const {
    const bool is_short = Estimate(step_.extent()) <= kShortRow;
    return VectorLoop(column_, lanes_, 1, [&](std::span<const Slice> results) {
      const Tuple sums = Sums(lanes_);
      const auto steps = [&](std::span<const Slice> slices) {
        Block block;
        const Expr ahead = OffsetAt(InLane(results[0], column_, 0) + lanes_, 0) +
                           Spread(InLane(slices[0], step_, 0), step_.extent()) * lanes_;
        for (int i = 0; i < lanes_; ++i) {
          const Expr row = Min(InLane(results[0], column_, i), column_.extent() - 1);
          if (is_short) block.push_back(Prefetch({matrix_.buffer(), ahead + i * kFloatsPerLine}));
          for (const Slice& slice : slices) {
            const Expr term = slice(Substitute(element_, {{column_, row}}));
            block.push_back(Assign(sums[i], Select(slice.mask(), sums[i] + term, sums[i])));
          }
        }
        return block;
      };
      Block body = {AssignAll(sums, Tuple(lanes_, 0))};
      Append(body, VectorLoop(step_, lanes_, kFloatsPerLine / lanes_, steps));
      body.push_back(WriteAll(StoresOf(TotalEach(sums), results[0])));
      return Block{For(vector_, std::move(body))};
    });
  }

 private:
  // Passes once through `length` while each vector in turn takes `position` through it, so that
  // prefetching never pauses. It is in fixed point, to keep the division out of the loops.
  Expr Spread(const Expr& position, const Expr& length) const {
    constexpr int64_t kOne = 1 << 10;
    return (vector_ * length + position) * CeilDiv(kOne, Max(Extents({vector_})[0], 1)) / kOne;
  }

  Tuple Sums(int64_t count) const {
    Tuple sums;
    for (int64_t i = 0; i < count; ++i) sums.push_back(Registers(stage_, i, lanes_)[0]);
    return sums;
  }

  Expr InLane(const Slice& slice, const Expr& axis, int lane) const {
    return Substitute(slice(axis), {{Lane(lanes_), lane}});
  }

  Expr OffsetAt(const Expr& column, const Expr& step) const {
    return Substitute(FlatOffset(matrix_), {{column_, column}, {step_, step}});
  }

  std::vector<Store> StoresOf(const Expr& sum, const Slice& slice) const {
    std::vector<Store> stores = StoresWith(stage_, {sum});
    for (Store& store : stores) store = slice(std::move(store));
    return stores;
  }

  const Stage& stage_;
  const Expr element_;
  const Expr matrix_;
  const Expr vector_;
  const Expr column_;
  const Expr step_;
  const int lanes_;
};

}  // namespace

std::optional<Block> MatrixVectorLoops(const Stage& stage, const CpuMachine& machine) {
  if (!IsReduction(stage) || stage.accumulators.size() != 1 || stage.inner_axes.size() != 1 ||
      stage.axes.empty()) {
    return std::nullopt;
  }
  const auto& [state, incoming, identity, element, combine] = stage.accumulators[0];
  const Expr& column = stage.axes.back();
  const Expr& step = stage.inner_axes[0];
  std::vector<Expr> loads = Collect(element, ExprKind::kLoad);
  const bool has_vector = std::erase_if(loads, [&](auto& x) { return !Contains(x, column); }) > 0;
  if (element.type() != DType::kF32 || !element.is(ExprKind::kMul) || combine != state + incoming ||
      identity != Constant(DType::kF32, 0) || !has_vector || loads.size() != 1 ||
      loads[0].type() != DType::kF32 || FlatOffset(loads[0]).has_loads() ||
      std::min(Estimate(column.extent()), Estimate(step.extent())) < kFloatsPerLine) {
    return std::nullopt;
  }
  const bool adds_rows = StrideOf(FlatOffset(loads[0]), column) == Expr(1);
  if (!adds_rows && StrideOf(FlatOffset(loads[0]), step) != Expr(1)) return std::nullopt;
  std::vector<Expr> outer(stage.axes.begin(), stage.axes.end() - 1);
  Expr vector = 0;
  if (!outer.empty() && !Contains(loads[0], outer.back()) &&
      outer.back().extent().bounds().upper <= kMostVectors) {
    vector = outer.back();
    outer.pop_back();
  }
  const Scheduler scheduler(stage, loads[0], vector, machine);
  return Nest(outer, adds_rows ? scheduler.AddRows() : scheduler.DotRows());
}

}  // namespace weft::cpu
