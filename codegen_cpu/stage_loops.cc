#include "codegen_cpu/stage_loops.h"

#include <algorithm>
#include <utility>

#include "codegen_cpu/matrix_vector_loops.h"
#include "codegen_cpu/transpose.h"
#include "codegen_cpu/vector_loop.h"
#include "codegen_llvm/machine_spec.h"
#include "ir/axes.h"
#include "ir/lowering.h"
#include "ir/traverse.h"

namespace weft::cpu {
namespace {

using codegen::kInterleavedChains;

constexpr int64_t kShortInnerAxis = 9;
constexpr int64_t kShortestVectorRun = 8;

Stmt WriteSlice(std::vector<Store> stores, const Slice& slice) {
  for (Store& store : stores) store = slice(std::move(store));
  return WriteAll(std::move(stores));
}

// How many independent vectors hide the latency of one chain without bloating the code.
int UnrollFor(const Stage& stage) {
  return ArithmeticCost(Members(stage, &Accumulator::element)) > 8 || stage.accumulators.size() > 2
             ? 1
             : 4;
}

// The independent results that one point stores.
int CountValues(const Stage& stage) {
  return static_cast<int>(std::ranges::count_if(stage.stores, [&](const Store& store) {
    return &*std::ranges::find(stage.stores, store.value, &Store::value) == &store;
  }));
}

bool HasLongChain(const Stage& stage) {
  return CountValues(stage) < kInterleavedChains &&
         std::ranges::any_of(
             Subexpressions(ExprsOf(stage)),
             [](const Expr& x) {
               return x.is(ExprKind::kBitcast) ||  // As in rounding to a level.
                      (x.type() == DType::kF32 &&
                       (x.is(ExprKind::kExp) || x.is(ExprKind::kTanh) || x.is(ExprKind::kErf)));
             });
}

// A Map, or a Scatter whose every step stores a contiguous run. A processor overlaps few chains as
// long as exp's by itself, so those go several to a statement, from two rows if one is short.
Block StoreVectors(const Stage& stage, const CpuMachine& machine) {
  std::vector<Expr> outer = stage.axes;
  const Expr axis = outer.back();
  outer.pop_back();
  const int lanes = LanesFor(axis, machine);
  const bool interleaves = HasLongChain(stage);
  const bool is_short = stage.stores.size() == 1 && axis.extent().AsInt() &&
                        Proves(axis.extent() <= kInterleavedChains * lanes);
  const int chains = interleaves || is_short ? kInterleavedChains / CountValues(stage) : 1;
  std::vector<Store> stores = stage.stores;
  if (stage.inner_axes.empty() && !outer.empty() && interleaves &&
      Proves(2 * axis.extent() <= chains * lanes)) {
    const Expr row = std::exchange(outer.back(), Axis("pair", CeilDiv(outer.back().extent(), 2)));
    stores.clear();
    for (const Expr& at : {2 * outer.back(), Min(2 * outer.back() + 1, row.extent() - 1)}) {
      for (const Store& store : stage.stores) {
        MapExprs(stores.emplace_back(store), Substituter({{row, at}}));
      }
    }
  }
  outer.insert(outer.end(), stage.inner_axes.begin(), stage.inner_axes.end());
  return Nest(outer, VectorLoop(axis, lanes, chains, [&](std::span<const Slice> slices) {
                std::vector<Store> all;
                for (const Slice& slice : slices) {
                  std::ranges::transform(stores, std::back_inserter(all), std::cref(slice));
                }
                return Block{WriteAll(std::move(all))};
              }));
}

// Lanes are points of the last axis, each with its own state. This serves any stage but a Serial.
Block AcrossLastAxis(const Stage& stage, const CpuMachine& machine) {
  if (stage.accumulators.empty() && !stage.axes.empty() &&
      (stage.inner_axes.empty() ||
       StrideOf(stage.stores[0].indices[0], stage.axes.back()) == Expr(1))) {
    return StoreVectors(stage, machine);
  }
  std::vector<Expr> outer = stage.axes;
  const Expr axis = outer.empty() ? 0 : outer.back();
  if (!outer.empty()) outer.pop_back();
  const bool stores_each_step = !IsReduction(stage) && !stage.inner_axes.empty();
  const bool is_scattered =
      stores_each_step && StrideOf(stage.stores[0].indices[0], axis) != Expr(1);
  const int lanes = is_scattered ? 1 : LanesFor(axis, machine);
  std::vector<Expr> inner = stage.inner_axes;
  std::vector<Expr> unrolled;
  if (IsReduction(stage) && !inner.empty() &&
      inner.back().extent().AsInt().value_or(kShortInnerAxis) < kShortInnerAxis) {
    unrolled = {inner.back()};
    inner.pop_back();
  }
  const int unroll = stage.accumulators.empty() ? 1 : UnrollFor(stage);
  return Nest(
      outer, VectorLoop(axis, lanes, unroll, [&](std::span<const Slice> slices) {
        Block start;
        Block step;
        Block finish;
        for (const Slice& slice : slices) {
          const ExprMapper place = [&](const Expr& x) { return slice(x); };
          const Tuple state = Registers(stage, &slice - slices.data(), lanes);
          if (!state.empty()) {
            start.push_back(AssignAll(state, Members(stage, &Accumulator::identity, place)));
            step.push_back(AssignAll(state, Accumulate(stage, state, unrolled, place)));
          }
          (stores_each_step ? step : finish).push_back(WriteSlice(StoresWith(stage, state), slice));
        }
        if (!step.empty()) Append(start, Nest(inner, std::move(step)));
        Append(start, std::move(finish));
        return start;
      }));
}

// Lanes hold partial states of one point, which a butterfly of shuffles then merges.
Block AlongInnerAxis(const Stage& stage, const CpuMachine& machine) {
  const Expr& axis = stage.inner_axes.back();
  const int lanes = LanesFor(axis, machine);
  const int unroll = static_cast<int>(
      std::clamp<int64_t>(Estimate(axis.extent()) / lanes / 2, 1, UnrollFor(stage)));
  const Tuple identity = Members(stage, &Accumulator::identity);
  Block body;
  for (int copy = 0; copy < unroll; ++copy)
    body.push_back(AssignAll(Registers(stage, copy, lanes), identity));
  Append(body, Nest(std::span(stage.inner_axes).first(stage.inner_axes.size() - 1),
                    VectorLoop(axis, lanes, unroll, [&](std::span<const Slice> slices) {
                      Block step;
                      for (const Slice& slice : slices) {
                        const Tuple state = Registers(stage, step.size(), lanes);
                        Tuple next =
                            Accumulate(stage, state, {}, [&](const Expr& x) { return slice(x); });
                        for (size_t k = 0; k < next.size(); ++k)
                          next[k] = Select(slice.mask(), next[k], state[k]);
                        step.push_back(AssignAll(state, next));
                      }
                      return step;
                    })));
  Tuple total = Registers(stage, 0, lanes);
  for (int copy = 1; copy < unroll; ++copy)
    total = Combine(stage, total, Registers(stage, copy, lanes));
  body.push_back(WriteAll(StoresWith(stage, MergeLanes(stage, total))));
  return Nest(stage.axes, std::move(body));
}

}  // namespace

bool VectorizesInnerAxis(const Stage& stage) {
  if (!IsReduction(stage) || stage.inner_axes.empty()) return false;
  if (stage.axes.empty()) return true;
  const Expr& inner = stage.inner_axes.back();
  const Expr& outer = stage.axes.back();
  if (Estimate(inner.extent()) < kShortestVectorRun) return false;
  return Estimate(outer.extent()) < kShortestVectorRun / 2 ||
         Contiguity(stage, inner) > Contiguity(stage, outer);
}

Block StageLoops(const Stage& stage, const CpuMachine& machine) {
  if (stage.primitive == Primitive::kSerial) return Nest(stage.axes, stage.body);
  if (stage.stores.empty()) return {};
  if (auto loops = MatrixVectorLoops(stage, machine)) return *std::move(loops);
  if (VectorizesInnerAxis(stage)) return AlongInnerAxis(stage, machine);
  if (const auto axis = TransposedAxis(stage, machine)) {
    return TransposingLoops(stage, *axis, machine,
                            [&](const Stage& block) { return AcrossLastAxis(block, machine); });
  }
  return AcrossLastAxis(stage, machine);
}

}  // namespace weft::cpu
