// A team of threads works through a stage in rounds. In each it takes a few items, which are points
// of the stage or vectors of them, and gives each item to one or several threads.

#include "codegen_cuda/stage_rounds.h"

#include <algorithm>
#include <utility>

#include "codegen_cuda/block_program.h"
#include "codegen_cuda/intrinsics.h"
#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/lowering.h"

namespace weft::cuda {
namespace {

constexpr int kUsualThreads = 128;
constexpr int kMostThreads = 512;
constexpr int64_t kThreadsToFillGpu = kMultiprocessors * 512;
// Beyond this, vectors would only multiply the code.
constexpr size_t kMostVectorLoads = 64;
// Consecutive elements that make a full 32-byte sector.
constexpr int kSectorElements = 8;
// Of a tile's scratch. What is larger, or of unknown size, lies in global memory.
constexpr int64_t kMostSharedScratchBytes = 32 << 10;

// Thread (outer * sharers + sharer) * neighbours + inner has item outer * neighbours + inner.
struct Layout {
  int item_lanes = 1;
  int step_lanes = 1;  // Along the inner axes.
  int sharers = 1;     // The threads that split an item's steps.
  int neighbours = 1;
};

// Small, since latency matters most for small inputs.
int64_t LikelyPoints(const std::vector<Expr>& axes) { return Estimate(Product(Extents(axes)), 4); }

int LanesAlong(const std::vector<Expr>& axes, const Stage& stage) {
  int widest = 1;
  const std::vector<Expr> loads = LoadsOf(stage);
  if (loads.size() > kMostVectorLoads) return 1;
  for (const Expr& load : loads) widest = std::max(widest, ByteWidth(load.type()));
  if (widest <= 2 && HoldsWholeVectors(axes, kVectorBytes / 2)) return kVectorBytes / 2;
  return HoldsWholeVectors(axes, kVectorBytes / 4) ? kVectorBytes / 4 : 1;
}

bool IsContiguousInside(const Stage& stage) {
  return stage.axes.empty() ||
         Contiguity(stage, stage.inner_axes.back()) > Contiguity(stage, stage.axes.back());
}

// `threads` is the most that can share an item, and `busy` how many should have work.
Layout ChooseLayout(const Stage& stage, int threads, int64_t busy) {
  Layout layout;
  if (stage.primitive == Primitive::kSerial) return layout;
  const int64_t steps = Estimate(Product(Extents(stage.inner_axes)));
  const int64_t points = std::max<int64_t>(LikelyPoints(stage.axes), 1);
  const int most_sharers = points * kWarpSize >= busy ? kWarpSize : threads;
  const bool has_steps = !stage.inner_axes.empty() && stage.primitive != Primitive::kScatter;
  if (has_steps && stage.primitive == Primitive::kScan) {
    const bool is_short = stage.inner_axes[0].extent().bounds().upper <= kSectorElements;
    if (!is_short && (IsContiguousInside(stage) || points * kSectorElements < busy)) {
      return {.sharers = std::max(PowerOfTwoNear(steps, most_sharers), kWarpSize)};
    }
  } else if (has_steps && IsContiguousInside(stage)) {
    layout.step_lanes = LanesAlong(stage.inner_axes, stage);
    layout.sharers = PowerOfTwoNear(steps / layout.step_lanes, most_sharers);
    return layout;
  }
  const auto is_contiguous = [&](const Store& store) {
    return StrideOf(store.indices[0], stage.axes.back()) == Expr(1);
  };
  if (!stage.axes.empty() && std::ranges::any_of(stage.stores, is_contiguous)) {
    layout.item_lanes = LanesAlong(stage.axes, stage);
  }
  if (has_steps && IsReduction(stage)) {
    const int64_t items = std::max<int64_t>(points / layout.item_lanes, 1);
    layout.sharers = PowerOfTwoNear(std::min(busy / items, steps / 4),
                                    threads / PowerOfTwoNear(items, kSectorElements));
    layout.neighbours =
        std::min(threads, std::max(kUsualThreads, layout.sharers * kSectorElements)) /
        layout.sharers;
  }
  return layout;
}

// The axis along which a Map reads, if it writes along another and reads nothing else that way.
std::optional<Expr> TransposedAxis(const Stage& stage) {
  if (stage.primitive != Primitive::kMap || stage.axes.size() < 2) return std::nullopt;
  for (const Expr& load : LoadsOf(stage)) {
    const auto stride = StrideOf(FlatOffset(load), stage.axes.back());
    if (!stride || Estimate(*stride) < kSectorElements) continue;
    for (const Expr& axis : stage.axes) {
      const bool is_long = Estimate(axis.extent()) >= kSectorElements;
      if (is_long && StrideOf(FlatOffset(load), axis) == Expr(1)) return axis;
    }
  }
  return std::nullopt;
}

// Moves every access of `from` into `to`, at the offset that `map` gives.
void Relocate(Block& block, const Value& from, const Value& to, const ExprMapper& map) {
  const std::function<void(Block&)> move_stores = [&](Block& statements) {
    for (Stmt& stmt : statements) {
      for (Store& store : stmt.stores) {
        if (store.buffer != from) continue;
        store.buffer = to;
        store.indices = {map(FlatOffset(from.shape(), store.indices))};
      }
      move_stores(stmt.body);
      move_stores(stmt.otherwise);
    }
  };
  move_stores(block);
  MapExprs(block, BottomUp([&](const Expr& x) {
             const bool moves = x.is(ExprKind::kLoad) && x.buffer() == from;
             return moves ? to({map(FlatOffset(x))}, x.mask()) : x;
           }));
}

class RoundWriter {
 public:
  // The team is a warp or the whole block.
  RoundWriter(const Stage& stage, const Layout& layout, int team_size, BlockProgram& program)
      : stage_(stage),
        layout_(layout),
        program_(program),
        thread_(program.thread() % team_size),
        sharer_(thread_ / layout.neighbours % layout.sharers) {
    std::vector<Expr> axes = stage.axes;
    // In a transpose a warp takes a patch, so that it uses whole sectors on both sides.
    const std::optional<Expr> transposed = TransposedAxis(stage);
    const int patch = transposed ? kSectorElements : 1;
    const Expr patches = transposed ? Axis("patch", CeilDiv(transposed->extent(), patch)) : 0;
    if (transposed) std::ranges::replace(axes, *transposed, patches);
    axes = WithoutConstants(axes);

    const Expr items = Product(Extents(axes)) / layout.item_lanes * patch;
    const int per_round = team_size / layout.sharers;
    round_ = Axis("round", CeilDiv(items, per_round));
    const Expr own = thread_ % layout.neighbours +
                     thread_ / (layout.neighbours * layout.sharers) * layout.neighbours;
    const Expr first = round_ * per_round;
    is_real_ = first + own < items;
    // Spare threads repeat the last item, since shuffles and barriers need them all.
    const Expr start =
        transposed ? first : LetStart(body_, "first", axes, layout.item_lanes, first);
    const Expr item = start == first
                          ? Let(body_, "item", items, Min(first + own, items - 1))
                          : start + Let(body_, "item", per_round, Min(own, items - 1 - first));
    Substitution place = AtVector(axes, item / patch, layout.item_lanes);
    if (transposed) {
      const Expr position = Substitute(patches, place) * patch + item % patch;
      place.emplace_back(*transposed, position);
      is_real_ = is_real_ & (position < transposed->extent());
    }
    place_ = Substituter(place);

    if (stage.primitive == Primitive::kSerial) {
      WriteSerial(Min(items, per_round), team_size);
    } else if (IsReduction(stage)) {
      WriteReduction();
    } else if (layout.sharers > 1) {
      WriteSharedScan();
    } else {
      WriteInOrder();
    }
  }

  const Expr& round() const { return round_; }
  Block TakeBody() { return std::move(body_); }

 private:
  Tuple Identity() const { return Members(stage_, &Accumulator::identity, place_); }

  Stmt WriteStores(const Tuple& state) const {
    return WriteAll(Placed(StoresWith(stage_, state), place_));
  }

  static Tuple SelectAll(const Expr& condition, Tuple if_true, const Tuple& if_false) {
    for (size_t i = 0; i < if_true.size(); ++i) {
      if_true[i] = Select(condition, if_true[i], if_false[i]);
    }
    return if_true;
  }

  // The elements at a place on the inner axes. They load nothing unless `condition` holds.
  Tuple Elements(const Substitution& step, const Expr& condition) const {
    const ExprMapper at_step = Substituter(step);
    return Members(stage_, &Accumulator::element,
                   [&](const Expr& x) { return Guard(at_step(place_(x)), condition); });
  }

  // Puts each thread's `state` in shared memory. The result reads that of any thread.
  std::function<Tuple(const Expr&)> Publish(const Tuple& state, Block& block) {
    const int lanes = state[0].lanes();
    std::vector<Value> slots;
    for (const Expr& member : state) {
      slots.push_back(
          program_.Allocate(member.type(), program_.threads() * lanes, MemorySpace::kShared));
      block.push_back(Write(slots.back(), {thread_ * lanes + Lane(lanes)}, member));
    }
    block.push_back(Perform(kBlockBarrier));
    return [slots, lanes](const Expr& thread) {
      Tuple published;
      for (const Value& slot : slots) published.push_back(slot({thread * lanes + Lane(lanes)}));
      return published;
    };
  }

  // Temporaries are interleaved by thread, so that threads in step make coalesced accesses.
  void WriteSerial(const Expr& rows_per_round, int team_size) {
    const Expr rows = team_size == program_.threads() && !rows_per_round.has_vars()
                          ? rows_per_round
                          : Expr(program_.threads());
    Block row = stage_.body;
    MapExprs(row, place_);
    for (const Value& temporary : stage_.temporaries) {
      const Value all =
          program_.Allocate(temporary.dtype(), temporary.size() * rows, MemorySpace::kScratch);
      Relocate(row, temporary, all,
               [&](const Expr& offset) { return offset * rows + program_.thread(); });
    }
    body_.push_back(If(is_real_, std::move(row)));
  }

  // A Map, a Scatter, or a Scan with one thread to a row.
  void WriteInOrder() {
    const Tuple state = Registers(stage_, 0, layout_.item_lanes);
    Block item = {AssignAll(state, Identity())};
    Append(item, Nest(stage_.inner_axes, {AssignAll(state, Accumulate(stage_, state, {}, place_)),
                                          WriteStores(state)}));
    body_.push_back(If(is_real_, std::move(item)));
  }

  // Each sharer's own steps, several at a time so that their loads overlap.
  Tuple WriteAccumulation() {
    const int lanes = layout_.step_lanes;
    const Tuple state = Registers(stage_, 0, lanes * layout_.item_lanes);
    const Expr steps = Product(Extents(stage_.inner_axes)) / lanes;
    const bool is_costly = ArithmeticCost(Members(stage_, &Accumulator::element)) > 8;
    const int unroll = PowerOfTwoNear(Estimate(CeilDiv(steps, layout_.sharers)), is_costly ? 2 : 4);
    const Expr trip = Axis("trip", CeilDiv(steps, layout_.sharers * unroll));
    Tuple next = state;
    for (int copy = 0; copy < unroll; ++copy) {
      const Expr step = (trip * unroll + copy) * layout_.sharers + sharer_;
      const Tuple elements = Elements(AtVector(stage_.inner_axes, step, lanes), step < steps);
      next = SelectAll(step < steps, Combine(stage_, next, elements), next);
    }
    body_.push_back(AssignAll(state, Identity()));
    body_.push_back(For(trip, {AssignAll(state, next)}));
    return lanes == 1 ? state : MergeLanes(stage_, state);
  }

  void WriteReduction() {
    Tuple total = Registers(stage_, 1, layout_.item_lanes);
    const Tuple other = Registers(stage_, 2, layout_.item_lanes);
    const Tuple own = WriteAccumulation();
    body_.push_back(AssignAll(total, own));
    const int span = layout_.neighbours * layout_.sharers;
    for (int distance = layout_.neighbours; distance < std::min(span, kWarpSize); distance *= 2) {
      body_.push_back(ShuffleFrom((thread_ + distance) % kWarpSize, other, total));
      body_.push_back(AssignAll(total, Combine(stage_, total, other)));
    }
    if (const int stride = std::max(layout_.neighbours, kWarpSize); stride < span) {
      const auto published = Publish(total, body_);
      for (int distance = stride; distance < span; distance += stride) {
        total = Combine(stage_, total, published(thread_ + distance));
      }
    }
    body_.push_back(If(is_real_ & Eq(sharer_, 0), {WriteStores(total)}));
  }

  // Chunks of the row in order. Within one, each warp scans by doubling, and then puts the carry
  // and the earlier warps' totals in front.
  void WriteSharedScan() {
    const Expr& axis = stage_.inner_axes[0];
    const Tuple carry = Registers(stage_, 0, 1);
    const Tuple prefix = Registers(stage_, 1, 1);
    const Tuple other = Registers(stage_, 2, 1);
    const Expr lane = thread_ % kWarpSize;
    const Expr chunk = Axis("chunk", CeilDiv(axis.extent(), layout_.sharers));
    const Substitution step = {{axis, chunk * layout_.sharers + sharer_}};
    const Expr inside = step[0].second < axis.extent();

    Block each = {AssignAll(prefix, SelectAll(inside, Elements(step, inside), Identity()))};
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      each.push_back(ShuffleFrom(Max(lane - distance, 0), other, prefix));
      each.push_back(
          AssignAll(prefix, SelectAll(lane >= distance, Combine(stage_, other, prefix), prefix)));
    }
    Tuple before = carry;
    Tuple after = carry;
    if (layout_.sharers == kWarpSize) {
      each.push_back(ShuffleFrom(kWarpSize - 1, other, prefix));
      after = Combine(stage_, carry, other);
    } else {
      const auto published = Publish(prefix, each);
      for (int end = kWarpSize; end <= layout_.sharers; end += kWarpSize) {
        after = Combine(stage_, after, published(thread_ - sharer_ + end - 1));
        before = SelectAll(sharer_ >= end, after, before);
      }
    }
    const Stmt write = WriteStores(Combine(stage_, before, prefix));
    each.push_back(If(is_real_ & inside, {WriteAll(Placed(write.stores, Substituter(step)))}));
    each.push_back(AssignAll(carry, after));
    if (layout_.sharers > kWarpSize) each.push_back(Perform(kBlockBarrier));
    body_.push_back(AssignAll(carry, Identity()));
    body_.push_back(For(chunk, std::move(each)));
  }

  const Stage& stage_;
  const Layout layout_;
  BlockProgram& program_;
  const Expr thread_;  // In the team.
  const Expr sharer_;
  Expr round_;
  Expr is_real_;
  ExprMapper place_;  // Puts the stage's axes at this thread's item.
  Block body_;
};

}  // namespace

Launch ScheduleStage(const Stage& original) {
  const Stage stage = Normalize(original);
  const Layout layout = ChooseLayout(stage, kMostThreads, kThreadsToFillGpu);
  // The rows of a Serial diverge, so they are spread thinly.
  BlockProgram program(stage.primitive == Primitive::kSerial
                           ? kWarpSize
                           : std::max(kUsualThreads, layout.sharers * layout.neighbours));
  RoundWriter writer(stage, layout, program.threads(), program);
  return std::move(program).Finish(writer.round(), writer.TakeBody());
}

Launch ScheduleTiles(const Kernel& kernel) {
  int64_t steps = 0;
  for (const Stage& stage : kernel.stages) steps = std::max(steps, Estimate(StepsOf(stage)));
  const int wanted = PowerOfTwoNear(steps / (kVectorBytes / 4), kMostThreads);
  const int team_size = wanted <= 2 * kWarpSize ? kWarpSize : wanted;
  BlockProgram program(std::max(team_size, kUsualThreads));
  const int teams = program.threads() / team_size;
  const Expr team = program.thread() / team_size;

  const Stmt barrier = Perform(teams > 1 ? kWarpBarrier : kBlockBarrier);
  const Expr tiles = Product(Extents(kernel.tile_axes));
  const Expr task = Axis("task", CeilDiv(tiles, teams));
  const Expr tile = task * teams + team;
  Block stages;
  for (const Stage& original : kernel.stages) {
    const Stage stage = Normalize(original);
    RoundWriter writer(stage, ChooseLayout(stage, team_size, team_size), team_size, program);
    Block round = writer.TakeBody();
    // A reduction's next round reuses its shared memory.
    if (IsReduction(stage) && teams == 1 && writer.round().is(ExprKind::kVar)) {
      round.push_back(barrier);
    }
    stages.push_back(For(writer.round(), std::move(round)));
    if (&original != &kernel.stages.back() || kernel.step.defined()) stages.push_back(barrier);
  }
  Block body = {AssignDigits(kernel.tile_axes, tile)};
  body.push_back(For(kernel.step.defined() ? kernel.step : 0, std::move(stages)));

  Expr bytes = 0;
  for (const Value& buffer : kernel.scratch) {
    const Expr size = CeilDiv(buffer.size(), kVectorBytes) * kVectorBytes;
    const Expr total = bytes + size * teams * ByteWidth(buffer.dtype());
    const bool fits = Proves(total <= kMostSharedScratchBytes);
    if (fits) bytes = total;
    const Value all = program.Allocate(buffer.dtype(), size * teams,
                                       fits ? MemorySpace::kShared : MemorySpace::kScratch);
    Relocate(body, buffer, all, [&](const Expr& offset) { return team * size + offset; });
  }
  return std::move(program).Finish(task, {If(tile < tiles, std::move(body))});
}

}  // namespace weft::cuda
