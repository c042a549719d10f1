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

constexpr int kFloatsPerLine = 16;
constexpr int kRowsAhead = 16;
constexpr int64_t kShortRow = 256;
// Two units that each take four cycles for a multiply-add.
constexpr int kSumsInFlight = 8;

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
  Scheduler(const Stage& stage, Expr matrix, const CpuMachine& machine)
      : stage_(stage),
        element_(stage.accumulators[0].element),
        matrix_(std::move(matrix)),
        column_(stage.axes.back()),
        step_(stage.inner_axes[0]),
        lanes_(machine.vector_bytes / 4) {}

  // Each row of the matrix adds to all the results.
  Block AddRows() const {
    return VectorLoop(column_, lanes_, kSumsInFlight, [&](std::span<const Slice> slices) {
      const Tuple sums = Sums(std::ssize(slices));
      Block step;
      Tuple next;
      std::vector<Store> stores;
      for (size_t i = 0; i < slices.size(); ++i) {
        if (i * lanes_ % kFloatsPerLine == 0)
          step.push_back(PrefetchAt(InLane(slices[i], column_, 0), step_ + kRowsAhead));
        next.push_back(sums[i] + slices[i](element_));
        std::ranges::move(StoresOf(sums[i], slices[i]), std::back_inserter(stores));
      }
      step.push_back(AssignAll(sums, next));
      return Block{AssignAll(sums, Tuple(sums.size(), 0)), For(step_, std::move(step)),
                   WriteAll(std::move(stores))};
    });
  }

  // Each row of the matrix makes one result, and as many rows as there are lanes go together.
  Block DotRows() const {
    const bool is_short = Estimate(step_.extent()) <= kShortRow;
    return VectorLoop(column_, lanes_, 1, [&](std::span<const Slice> results) {
      const Tuple sums = Sums(lanes_);
      const auto steps = [&](std::span<const Slice> slices) {
        Block block;
        const Expr first = InLane(slices[0], step_, 0);
        for (int i = 0; i < lanes_; ++i) {
          const Expr row = Min(InLane(results[0], column_, i), column_.extent() - 1);
          block.push_back(is_short ? PrefetchAt(row + kRowsAhead, first)
                                   : PrefetchAt(row, first + kShortRow));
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
      return body;
    });
  }

 private:
  Tuple Sums(int64_t count) const {
    Tuple sums;
    for (int64_t i = 0; i < count; ++i) sums.push_back(Registers(stage_, i, lanes_)[0]);
    return sums;
  }

  Expr InLane(const Slice& slice, const Expr& axis, int lane) const {
    return Substitute(slice(axis), {{Lane(lanes_), lane}});
  }

  Stmt PrefetchAt(const Expr& column, const Expr& step) const {
    return Prefetch(
        {matrix_.buffer(), Substitute(FlatOffset(matrix_), {{column_, column}, {step_, step}})});
  }

  std::vector<Store> StoresOf(const Expr& sum, const Slice& slice) const {
    std::vector<Store> stores = StoresWith(stage_, {sum});
    for (Store& store : stores) store = slice(std::move(store));
    return stores;
  }

  const Stage& stage_;
  const Expr element_;
  const Expr matrix_;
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
  const Scheduler scheduler(stage, loads[0], machine);
  return Nest(std::span(stage.axes).first(stage.axes.size() - 1),
              adds_rows ? scheduler.AddRows() : scheduler.DotRows());
}

}  // namespace weft::cpu
