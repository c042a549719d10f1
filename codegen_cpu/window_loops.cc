#include "codegen_cpu/window_loops.h"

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

class WindowScheduler {
 public:
  WindowScheduler(Stage stage, const CpuMachine& machine)
      : stage_(std::move(stage)),
        channel_(stage_.axes.back()),
        position_(stage_.axes[stage_.axes.size() - 2]),
        tap_(stage_.inner_axes.back()),
        lanes_(LanesFor(channel_, machine)),
        most_windows_(
            std::max<int64_t>(machine.vector_registers / 4 / std::ssize(stage_.accumulators), 1)) {
    FlattenAccesses(stage_);
  }

  // Where the extent is known, the first and last groups stand apart, so that the masks of the
  // others are proved away.
  Block Loops() const {
    const Expr& extent = position_.extent();
    Block row;
    if (const auto known = extent.AsInt(); known && *known > 0) {
      const int64_t groups = (*known - 1) / most_windows_ + 1;
      const int64_t size = (*known - 1) / groups + 1;
      const int64_t last = (*known - 1) / size * size;
      if (last > 0) Append(row, Group(0, size));
      if (last > size) {
        const Expr group = Axis("group", last / size - 1);
        row.push_back(For(group, Group((group + 1) * size, size)));
      }
      Append(row, Group(last, *known - last));
    } else {
      const int64_t size = std::max<int64_t>(most_windows_ / 2, 1);
      const Expr group = Axis("group", extent / size);
      const Expr rest = Axis("rest", extent % size);
      row = {For(group, Group(group * size, size))};
      if (size > 1) row.push_back(For(rest, Group(extent / size * size + rest, 1)));
    }
    return Nest(std::span(stage_.axes).first(stage_.axes.size() - 2), std::move(row));
  }

 private:
  Block Group(const Expr& first, int64_t size) const {
    return VectorLoop(channel_, lanes_, 1, [&](std::span<const Slice> slices) {
      std::vector<ExprMapper> places;
      Block body;
      std::vector<Store> stores;
      for (int64_t i = 0; i < size; ++i) {
        const ExprMapper here = Substituter({{position_, first + i}});
        const ExprMapper& place =
            places.emplace_back([=](const Expr& x) { return slices[0](here(x)); });
        const Tuple state = Registers(stage_, i, lanes_);
        body.push_back(AssignAll(state, Members(stage_, &Accumulator::identity, place)));
        for (Store& store : StoresWith(stage_, state)) {
          MapExprs(store, here);
          stores.push_back(slices[0](std::move(store)));
        }
      }
      Append(body, Nest(std::span(stage_.inner_axes).first(stage_.inner_axes.size() - 1),
                        Step(stage_, places)));
      body.push_back(WriteAll(std::move(stores)));
      return body;
    });
  }

  // One row of taps for every window of a group. A test that they all share, such as whether the
  // row lies in the padding, becomes a branch.
  Block Step(const Stage& stage, const std::vector<ExprMapper>& places) const {
    for (const Expr& test : Collect(Members(stage, &Accumulator::element), ExprKind::kLt)) {
      const auto varies = [&](const Expr& axis) { return Contains(test, axis); };
      if (test.has_loads() || stage.inner_axes.size() != 2 || !varies(stage.inner_axes[0]) ||
          varies(channel_) || varies(position_) || varies(tap_)) {
        continue;
      }
      const auto assuming = [&](bool holds) {
        Stage version = stage;
        for (Accumulator& member : version.accumulators)
          member.element = Substitute(member.element, {{test, holds}});
        return Step(version, places);
      };
      return {If(test, assuming(true), assuming(false))};
    }
    Tuple states;
    Tuple values;
    for (size_t i = 0; i < places.size(); ++i) {
      const Tuple state = Registers(stage, i, lanes_);
      std::ranges::copy(state, std::back_inserter(states));
      std::ranges::copy(Accumulate(stage, state, {tap_}, places[i]), std::back_inserter(values));
    }
    return {AssignAll(states, values)};
  }

  Stage stage_;
  const Expr channel_;
  const Expr position_;
  const Expr tap_;
  const int lanes_;
  const int64_t most_windows_;
};

}  // namespace

Block WindowLoops(const Stage& stage, const CpuMachine& machine) {
  return WindowScheduler(stage, machine).Loops();
}

}  // namespace weft::cpu
