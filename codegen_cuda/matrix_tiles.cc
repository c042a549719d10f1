// Two schedules share the work of a matrix product. With many tiles, a block takes a large one and
// its warps share operands through shared memory. With few, as at batch 1, a tile is one slab
// square and warps, or even blocks, split its depth; they share no operand, so they load straight
// into registers. Operands are any expressions, so a convolution needs no padded or unrolled copy.

#include "codegen_cuda/matrix_tiles.h"

#include <algorithm>
#include <utility>

#include "codegen_cuda/block_program.h"
#include "codegen_cuda/intrinsics.h"
#include "codegen_cuda/slab_product.h"
#include "codegen_cuda/stage_rounds.h"
#include "codegen_cuda/warp_product.h"
#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/lowering.h"

namespace weft::cuda {
namespace {

// With fewer rows, columns or steps, most of a slab would be padding.
constexpr int64_t kFewestRows = 5;
constexpr int64_t kFewestSteps = 8;
constexpr int64_t kLikelyRows = 128;

// A large tile has two by two warps, each with two slabs of rows and one of columns.
constexpr int kLargeRowSlabs = 4;
constexpr int kLargeColumnSlabs = 2;
constexpr int kLargeWarps = 4;
constexpr int64_t kFewestLargeTiles = 2 * kMultiprocessors;

constexpr int kMostDepthWarps = 8;
constexpr int kFewestBlockWarps = 4;
constexpr int64_t kWarpsToFillGpu = kMultiprocessors * 12;
constexpr int64_t kFewestWarpSteps = 2;
// Splitting the depth between blocks costs a second launch. These count slabs of depth.
constexpr int64_t kShallowestSplit = 64;
constexpr int64_t kShallowestPart = 16;
constexpr int64_t kSplitBlocks = kMultiprocessors;
constexpr int64_t kMostParts = 8;

class MatrixTiles : SlabProduct {
 public:
  using SlabProduct::SlabProduct;

  std::vector<Launch> Schedule() const {
    const Expr large_tiles = Product(Grid(kLargeRowSlabs, kLargeColumnSlabs));
    const bool may_be_large = ByteWidth(sum_type_) == 4 && Estimate(steps_) >= 4 &&
                              Estimate(right_.width()) >= kLargeColumnSlabs * kSlabWidth;
    const Expr is_large = may_be_large ? (large_tiles >= kFewestLargeTiles) &
                                             (left_.width() > kLargeRowSlabs * kSlabWidth * 3 / 4)
                                       : false;
    std::vector<Launch> launches;
    const auto add = [&](const Expr& condition, const auto& make) {
      if (Proves(!condition)) return;
      launches.push_back(make());
      launches.back().tasks = Select(condition, launches.back().tasks, 0);
    };
    add(is_large, [&] { return LargeTiles(); });

    Expr parts = 1;
    if (Estimate(steps_) >= kShallowestSplit) {
      const Expr most = Min(steps_ / kShallowestPart, kMostParts);
      parts = Max(Min(kSplitBlocks / Max(Product(Grid(1, 1)), 1), most), 1);
    }
    const Expr is_split = parts > 1;
    const Expr points = Product(Extents(stage_.axes));
    const Value partial(Type{sum_type_, {Select(is_split, parts * points, 0)}});
    const auto partial_offset = [&](const Expr& part) {
      return part * points + FlatOffset(Extents(stage_.axes), stage_.axes);
    };
    add(!is_large, [&] {
      const Expr part = Axis("part", parts);
      std::vector<Store> stores = Placed(stage_.stores, nullptr, !is_split);
      stores.push_back({partial, {partial_offset(part)}, stage_.accumulators[0].state, is_split});
      std::erase_if(stores, [](const Store& store) { return Proves(!store.mask); });
      Launch launch = SmallTiles(part, stores);
      if (!Proves(!is_split)) launch.workspace = {partial};
      return launch;
    });
    add(!is_large & is_split, [&] {
      Expr sum = partial({partial_offset(0)});
      for (int64_t part = 1; part < parts.bounds().upper; ++part) {
        sum = sum + partial({partial_offset(part)}, part < parts);
      }
      return ScheduleStage({.axes = stage_.axes, .stores = StoresWith(stage_, {sum})});
    });
    return launches;
  }

 private:
  int DepthWarps(const Expr& parts) const {
    // Rows whose number is known only at run time are likely to be few, but more than one.
    const auto likely = [](const Expr& size) {
      return Estimate(size, 1) > 1 || size.AsInt() ? Estimate(size, 1) : kLikelyRows;
    };
    const int64_t tiles = Estimate(Product(Extents(batch_)), 1) *
                          Estimate(CeilDiv(likely(left_.width()), kSlabWidth) *
                                   CeilDiv(likely(right_.width()), kSlabWidth));
    const int64_t wanted = std::min(kWarpsToFillGpu / std::max<int64_t>(tiles, 1),
                                    Estimate(steps_ / parts) / kFewestWarpSteps);
    return PowerOfTwoNear(wanted / 2 + 1, ByteWidth(sum_type_) > 4 ? 4 : kMostDepthWarps);
  }

  Launch SmallTiles(const Expr& part, const std::vector<Store>& stores) const {
    const Expr parts = Extents({part})[0];
    const int warps = DepthWarps(parts);
    BlockProgram program(std::max(warps, kFewestBlockWarps) * kWarpSize);
    const int per_block = program.threads() / kWarpSize / warps;
    const Expr warp = program.thread() / kWarpSize;
    const Expr lane = program.thread() % kWarpSize;
    const Expr units = Product(Grid(1, 1)) * parts;
    const Expr task = Axis("task", CeilDiv(units, per_block));
    const Expr number = task * per_block + warp / warps;

    Block body;
    const Expr unit = Let(body, "unit", units, Min(number, units - 1));
    if (part.is(ExprKind::kVar)) body.push_back(Assign(part, unit % parts));
    const Origin origin = Locate(unit / parts, 1, 1, body);
    const Vectors left = Bind(left_, origin, origin.row_slab, lane, body);
    const Vectors right = Bind(right_, origin, origin.column_slab, lane, body);
    const auto fetch = [&](const Expr& step, Block& block) {
      block.push_back(Fetch(right_, right, step, lane));
      block.push_back(Fetch(left_, left, step, lane));
    };
    const std::vector<SlabSums> sums = StartSums(1, body);

    // The next step's loads are in flight during this one's arithmetic, if registers allow.
    const Expr counter = Axis("counter", steps_ + parts * warps);
    const Expr stride = parts * warps;
    const bool overlaps = ByteWidth(sum_type_) == 4;
    body.push_back(Assign(counter, part * warps + warp % warps));
    Block each;
    fetch(counter, overlaps ? body : each);
    each.push_back(AssignAll(left_.Locals("now"), left_.Locals("next")));
    each.push_back(AssignAll(right_.Locals("now"), right_.Locals("next")));
    each.push_back(Assign(counter, counter + stride));
    if (overlaps) fetch(counter, each);
    Append(each, MultiplySlabs({left_.Unpack(left_.Locals("now"))},
                               right_.Unpack(right_.Locals("now")), sums, lane));
    body.push_back(While(counter < steps_, std::move(each)));
    Finish(sums, warps, origin, stores, number < units, program, body);
    return std::move(program).Finish(task, std::move(body));
  }

  Launch LargeTiles() const {
    BlockProgram program(kLargeWarps * kWarpSize);
    const Expr warp = program.thread() / kWarpSize;
    const Expr lane = program.thread() % kWarpSize;
    const Expr task = Axis("task", Product(Grid(kLargeRowSlabs, kLargeColumnSlabs)));
    Block body;
    Origin origin = Locate(task, kLargeRowSlabs, kLargeColumnSlabs, body);
    const Expr own_column = warp % kLargeColumnSlabs;
    const Expr loads_right = warp < kLargeColumnSlabs;
    const Vectors left = Bind(left_, origin, origin.row_slab + warp, lane, body);
    const Vectors right = Bind(right_, origin, origin.column_slab + own_column, lane, body);
    const auto fetch = [&](const Expr& step, Block& block) {
      block.push_back(Fetch(left_, left, step, lane));
      block.push_back(If(loads_right, {Fetch(right_, right, step, lane)}));
    };

    // Two buffers of slabs, the rows' before the columns', each kept as its lanes hold it.
    constexpr int kSlabs = kLargeRowSlabs + kLargeColumnSlabs;
    const Value staged = program.Allocate(left_.value.type(), 2 * kSlabs * kSlabWidth * kSlabDepth,
                                          MemorySpace::kShared);
    const auto offset = [&](const Expr& step, const Expr& slab, int vector) {
      return (((step % 2 * kSlabs + slab) * kQuad + vector) * kWarpSize + lane) * kQuad +
             Lane(kQuad);
    };
    const auto stage = [&](const Expr& step, Block& block) {
      std::vector<Store> stores;
      for (int i = 0; i < kQuad; ++i) {
        stores.push_back({staged, {offset(step, warp, i)}, left_.Locals("next")[i]});
        stores.push_back({staged,
                          {offset(step, kLargeRowSlabs + own_column, i)},
                          right_.Locals("next")[i],
                          loads_right});
      }
      block.push_back(If(step < steps_, {WriteAll(std::move(stores))}));
      block.push_back(Perform(kBlockBarrier));
    };

    const std::vector<SlabSums> sums = StartSums(2, body);
    fetch(0, body);
    stage(0, body);
    const Expr step = Axis("counter", steps_);
    Block each;
    const auto read = [&](const Operand& operand, const Expr& slab, std::string_view role) {
      const Vectors locals = operand.Locals(role);
      for (int i = 0; i < kQuad; ++i)
        each.push_back(Assign(locals[i], staged({offset(step, slab, i)})));
      return operand.Unpack(locals);
    };
    fetch(step + 1, each);
    const Expr own_row = warp / kLargeColumnSlabs * 2;
    const std::vector<SlabPart> rows = {read(left_, own_row, "upper"),
                                        read(left_, own_row + 1, "lower")};
    Append(each, MultiplySlabs(rows, read(right_, kLargeRowSlabs + own_column, "now"), sums, lane));
    stage(step + 1, each);
    body.push_back(For(step, std::move(each)));

    program.ReuseShared();
    origin.row_slab = origin.row_slab + own_row;
    origin.column_slab = origin.column_slab + own_column;
    Finish(sums, 1, origin, stage_.stores, true, program, body);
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
