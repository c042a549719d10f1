// A block takes one tile of a matrix product, or a part of its depth. The operands come through a
// ring of stages in shared memory, which fills while the warps multiply. They are any expressions,
// so a convolution needs no padded or unrolled copy.

#include "codegen_cuda/matrix_tiles.h"

#include <algorithm>
#include <utility>

#include "codegen_cuda/block_program.h"
#include "codegen_cuda/intrinsics.h"
#include "codegen_cuda/slab_product.h"
#include "codegen_cuda/stage_rounds.h"
#include "codegen_cuda/staged_operand.h"
#include "codegen_cuda/tile_plans.h"
#include "codegen_cuda/warp_product.h"
#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/lowering.h"

namespace weft::cuda {
namespace {

// With fewer rows, columns or steps, most of a slab would be padding.
constexpr int64_t kFewestRows = 5;
constexpr int64_t kFewestSteps = 8;

constexpr int kMostSlots = 6;

class MatrixTiles : SlabProduct {
 public:
  using SlabProduct::SlabProduct;

  std::vector<Launch> Schedule() const {
    const std::vector<TilePlan> plans = PlanTiles({.batch = Product(Extents(batch_)),
                                                   .rows = left_.width(),
                                                   .columns = right_.width(),
                                                   .depth = depth_,
                                                   .operand_bytes = ByteWidth(left_.value.type()),
                                                   .sum_bytes = ByteWidth(sum_type_)});
    Expr parts = plans.back().parts;
    for (const TilePlan& plan : plans) parts = Select(plan.is_chosen, plan.parts, parts);
    const Expr points = Product(Extents(stage_.axes));
    const Value partial(Type{sum_type_, {Select(parts > 1, parts * points, 0)}});
    const auto partial_offset = [&](const Expr& part) {
      return part * points + FlatOffset(Extents(stage_.axes), stage_.axes);
    };

    std::vector<Launch> launches;
    const auto add = [&](const Expr& condition, Launch launch) {
      launch.tasks = Select(condition, launch.tasks, 0);
      launches.push_back(std::move(launch));
    };
    int64_t most_parts = 1;
    for (const TilePlan& plan : plans) {
      const Expr part = Axis("part", plan.parts);
      std::vector<Store> stores = Placed(stage_.stores, nullptr, plan.parts <= 1);
      stores.push_back(
          {partial, {partial_offset(part)}, stage_.accumulators[0].state, plan.parts > 1});
      std::erase_if(stores, [](const Store& store) { return Proves(!store.mask); });
      add(plan.is_chosen, Tiles(plan.shape, part, stores));
      most_parts = std::max(most_parts, plan.parts.bounds().upper);
    }
    if (most_parts == 1) return launches;
    launches[0].workspace = {partial};
    Expr sum = partial({partial_offset(0)});
    for (int64_t part = 1; part < most_parts; ++part) {
      sum = sum + partial({partial_offset(part)}, part < parts);
    }
    add(parts > 1, ScheduleStage({.axes = stage_.axes, .stores = StoresWith(stage_, {sum})}));
    return launches;
  }

 private:
  Launch Tiles(const TileShape& shape, const Expr& part, const std::vector<Store>& stores) const {
    BlockProgram program(shape.warps() * kWarpSize);
    const Expr parts = Extents({part})[0];
    const Expr task = Axis("task", Product(Grid(shape.row_slabs, shape.column_slabs)) * parts);
    Block body;
    if (part.is(ExprKind::kVar)) body.push_back(Assign(part, task % parts));
    const Origin origin = Locate(task / parts, shape.row_slabs, shape.column_slabs, body);

    const Expr all_stages = CeilDiv(depth_, shape.stage_depth());
    const Expr per_part = CeilDiv(all_stages, parts);
    const Expr first = part * per_part;
    const Expr stages = Min(per_part, all_stages - first);

    const DType type = left_.value.type();
    const int most_slots =
        std::min(kMostSharedBytes / (shape.stage_elements() * ByteWidth(type)), kMostSlots);
    const Value ring(Type{type, {std::max(most_slots, 2) * shape.stage_elements()}});
    const auto stage_operand = [&](const Operand& operand, int slabs, const Span& span) {
      return StagedOperand(operand, stage_.inner_axes,
                           {ring, slabs, shape.stage_depth(), program.threads()}, origin.batch,
                           span, program.thread());
    };
    const StagedOperand left = stage_operand(left_, shape.row_slabs, origin.rows);
    const StagedOperand right = stage_operand(right_, shape.column_slabs, origin.columns);

    // What goes through registers is only one stage ahead, and so is all on a GPU that cannot
    // copy asynchronously, which may have little shared memory.
    const bool is_asynchronous = left.is_asynchronous() && right.is_asynchronous();
    const int64_t most_stages = std::max<int64_t>(per_part.bounds().upper, 1);
    const int64_t most_ahead =
        is_asynchronous ? std::clamp<int64_t>(most_slots - 1, 1, most_stages) : 1;
    const Expr ahead = Select(Intrinsic(kHasTensorCores, DType::kBool), most_ahead, 1);
    program.Place(ring, std::min(most_ahead + 1, most_stages) * shape.stage_elements(),
                  MemorySpace::kShared);
    const auto left_base = [&](const Expr& stage) {
      return stage % (ahead + 1) * shape.stage_elements();
    };
    const auto right_base = [&](const Expr& stage) { return left_base(stage) + left.size(); };
    const auto bring = [&](const Expr& stage, bool with_left, bool with_right) {
      std::pair<Block, Block> halves;
      const auto add = [&](const StagedOperand& operand, const Expr& base) {
        Append(halves.first, operand.Request(first + stage, base));
        Append(halves.second, operand.Deliver(base));
      };
      if (with_left) add(left, left_base(stage));
      if (with_right) add(right, right_base(stage));
      return std::pair(If(stage < stages, std::move(halves.first)),
                       If(stage < stages, std::move(halves.second)));
    };

    // Weights come first, since they need not wait for the previous kernel.
    const Expr early = Axis("early_stage", ahead);
    const bool has_weights = ReadsOnlyConstants(right_.value);
    if (has_weights) {
      auto [request, deliver] = bring(early, false, true);
      body.push_back(For(early, {std::move(request), std::move(deliver)}));
    }
    auto [request, deliver] = bring(early, true, !has_weights);
    body.push_back(For(early, {std::move(request), std::move(deliver), Perform(kCommitCopies)}));

    const Expr warp = program.thread() / kWarpSize;
    const Expr lane = program.thread() % kWarpSize;
    const Indices own = Unflatten({shape.row_slabs, shape.column_slabs, shape.depth_warps}, warp);
    const SlabSums sums = StartSums(body);
    const Expr stage = Axis("stage", Max(stages, 0));
    const Expr turn = Axis("turn", shape.steps);
    const Expr step = turn * shape.depth_warps + own[2];
    Block multiply;
    const SlabPart rows = left.Read(left_base(stage), own[0], step, lane, multiply);
    const SlabPart columns = right.Read(right_base(stage), own[1], step, lane, multiply);
    Append(multiply, MultiplySlabs(rows, columns, sums, lane));
    const Expr has_step = (first + stage) * (shape.stage_depth() / kSlabDepth) + step < steps_;
    std::tie(request, deliver) = bring(stage + ahead, true, true);
    Stmt loop = For(stage, {Perform(kAwaitCopies, {}, {most_ahead - 1}), Perform(kBlockBarrier),
                            std::move(request), Perform(kCommitCopies),
                            For(turn, {If(has_step, std::move(multiply))}), std::move(deliver)});

    program.ReuseShared();
    Block finish = {Perform(kBlockBarrier)};
    Finish(sums, shape.depth_warps, origin, own[0], own[1], stores, program, finish, &body);
    body.push_back(std::move(loop));
    Append(body, std::move(finish));
    return std::move(program).Finish(task, std::move(body));
  }
};

}  // namespace

std::optional<std::vector<Launch>> ScheduleMatrixTiles(const Stage& original) {
  if (!AsContraction(original) || original.stores.empty()) return std::nullopt;
  Stage stage = original;
  FlattenAccesses(stage);
  MergeAxes(stage);
  const std::optional<Contraction> product = AsContraction(stage);
  const auto most = [](const std::vector<Expr>& axes) {
    return Product(Extents(axes)).bounds().upper;
  };
  if (!product || ByteWidth(product->left.type()) < 4 || most(product->rows) < kFewestRows ||
      most(product->columns) < kFewestRows || most(stage.inner_axes) < kFewestSteps) {
    return std::nullopt;
  }
  return MatrixTiles(stage, *product).Schedule();
}

}  // namespace weft::cuda
