// Two schedules share the work of a matrix product. With many tiles, a block takes a large one and
// its warps share operands through shared memory. With few, as at batch 1, a tile is one slab
// square and warps, or even blocks, split its depth; they share no operand, so they load straight
// into registers. Operands are any expressions, so a convolution needs no padded or unrolled copy.

#include "codegen_cuda/matrix_tiles.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen_cuda/block_program.h"
#include "codegen_cuda/intrinsics.h"
#include "codegen_cuda/stage_rounds.h"
#include "codegen_cuda/warp_product.h"
#include "ir/algebra.h"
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

// Rows of sums in shared memory are padded, so that a column does not lie in one bank.
constexpr int kSumsPitch = kSlabWidth + kQuad;

using Vectors = std::vector<Expr>;  // A lane's part of a slab, as it is loaded.

struct Operand {
  std::string name;
  Expr value;
  std::vector<Expr> axes;           // The rows or the columns.
  bool vectors_run_across = false;  // Along `axes`, and not along the depth.

  Expr width() const { return Product(Extents(axes)); }

  Vectors Locals(std::string_view role) const {
    Vectors locals;
    for (int i = 0; i < kQuad; ++i) {
      locals.push_back(Local(absl::StrCat(name, "_", role, i), value.type(), kQuad));
    }
    return locals;
  }

  SlabPart Unpack(const Vectors& vectors) const {
    SlabPart part;
    for (int v = 0; v < kQuad; ++v) {
      for (int i = 0; i < kQuad; ++i) {
        (vectors_run_across ? part[i][v] : part[v][i]) = FirstLane(Shuffle(vectors[v], i));
      }
    }
    return part;
  }
};

Operand MakeOperand(std::string name, const Expr& value, const std::vector<Expr>& axes) {
  Operand operand{std::move(name), value, axes};
  if (!HoldsWholeVectors(axes, kQuad)) return operand;
  const Expr quad = Axis("quad", operand.width() / kQuad);
  operand.vectors_run_across = std::ranges::any_of(
      Collect(Substitute(value, AtVector(axes, quad, kQuad)), ExprKind::kLoad),
      [](const Expr& load) { return StrideOf(FlatOffset(load), Lane(kQuad)) == Expr(1); });
  return operand;
}

// The type that both factors are widened from, if tensor cores take it, else their own.
DType OperandType(const Contraction& product) {
  for (DType half : {DType::kF16, DType::kBF16}) {
    const auto is_widened = [&](const Expr& x) {
      return x.is(ExprKind::kCast) && x.type() == DType::kF32 && x.operand(0).type() == half;
    };
    if (is_widened(product.left) && is_widened(product.right)) return half;
  }
  return product.left.type();
}

class MatrixTiles {
 public:
  MatrixTiles(const Stage& stage, const Contraction& product)
      : stage_(stage),
        batch_(product.batch),
        left_(MakeOperand("left", Cast(OperandType(product), product.left), product.rows)),
        right_(MakeOperand("right", Cast(OperandType(product), product.right), product.columns)),
        sum_type_(product.left.type()),
        depth_(Product(Extents(stage.inner_axes))),
        steps_(CeilDiv(depth_, kSlabDepth)) {}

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
  // Where a tile lies: in the batch, and in slabs of rows and of columns.
  struct Origin {
    Substitution batch;
    Expr row_slab;
    Expr column_slab;
  };

  Shape Grid(int row_slabs, int column_slabs) const {
    return {Product(Extents(batch_)), CeilDiv(left_.width(), row_slabs * kSlabWidth),
            CeilDiv(right_.width(), column_slabs * kSlabWidth)};
  }

  Origin Locate(const Expr& tile, int row_slabs, int column_slabs, Block& block) const {
    const Shape grid = Grid(row_slabs, column_slabs);
    const Indices digits = Unflatten(grid, tile);
    return {AsDigitsOf(batch_, Let(block, "matrix", grid[0], digits[0])),
            Let(block, "tile_row", grid[1], digits[1]) * row_slabs,
            Let(block, "tile_column", grid[2], digits[2]) * column_slabs};
  }

  // A lane's vectors of one slab, as functions of the inner axes. Past the edge of the matrix it
  // repeats what lies inside, which needs no mask.
  Vectors Bind(const Operand& operand, const Origin& origin, const Expr& slab, const Expr& lane,
               Block& block) const {
    const Expr value = Substitute(operand.value, origin.batch);
    const Expr quad = slab * (kSlabWidth / kQuad) + lane / kQuad;
    const int lanes = operand.vectors_run_across ? kQuad : 1;
    const Expr count = operand.width() / lanes;
    Vectors bound;
    for (int i = 0; i < kQuad; i += lanes) {
      const Expr number = Let(block, absl::StrCat(operand.name, "_at", i), count,
                              Min((quad * kQuad + i) / lanes, count - 1));
      bound.insert(bound.end(), lanes, Substitute(value, AtVector(operand.axes, number, lanes)));
    }
    return bound;
  }

  // Loads slab number `step` of the depth, if there is one. Past the depth it gives zeros.
  Stmt Fetch(const Operand& operand, const Vectors& bound, const Expr& step,
             const Expr& lane) const {
    Block block;
    const Expr quad = Let(block, "step", steps_, step) * (kSlabDepth / kQuad) + lane % kQuad;
    const std::vector<Expr>& axes = stage_.inner_axes;
    const bool whole_quads = ExactQuotient(depth_, kQuad).has_value();
    Vectors values;
    for (int i = 0; i < kQuad; ++i) {
      const Expr within = operand.vectors_run_across ? Expr(i) : Lane(kQuad);
      const Expr inside = whole_quads ? quad < depth_ / kQuad : quad * kQuad + within < depth_;
      Substitution place = AtVector(axes, quad, kQuad);
      for (auto& [axis, position] : place) position = Substitute(position, {{Lane(kQuad), within}});
      values.push_back(When(inside, Substitute(bound[i], place), Constant(bound[i].type(), 0)));
    }
    block.push_back(AssignAll(operand.Locals("next"), values));
    return If(step < steps_, std::move(block));
  }

  std::vector<SlabSums> StartSums(int slabs, Block& block) const {
    std::vector<SlabSums> sums(slabs);
    int count = 0;
    for (SlabSums& slab : sums) {
      for (auto& row : slab) {
        for (Expr& sum : row) {
          sum = Local(absl::StrCat("sum", count++), sum_type_);
          block.push_back(Assign(sum, 0));
        }
      }
    }
    return sums;
  }

  // Sums go through shared memory, which adds up those of `warps` neighbouring warps in a fixed
  // order and lets the stores run along whichever axis is contiguous.
  void Finish(const std::vector<SlabSums>& sums, int warps, const Origin& origin,
              const std::vector<Store>& stores, const Expr& is_real, BlockProgram& program,
              Block& block) const {
    const int rows = static_cast<int>(sums.size()) * kSlabWidth;
    const int per_warp = rows * kSumsPitch;
    const Value shared =
        program.Allocate(sum_type_, program.threads() / kWarpSize * per_warp, MemorySpace::kShared);
    const Expr warp = program.thread() / kWarpSize;
    const Expr lane = program.thread() % kWarpSize;
    for (int slab = 0; slab < std::ssize(sums); ++slab) {
      for (int i = 0; i < kQuad; ++i) {
        for (int j = 0; j < 2 * kQuad; j += kQuad) {
          Expr vector = sums[slab][i][j];
          for (int k = 1; k < kQuad; ++k) {
            vector = Select(Eq(Lane(kQuad), k), sums[slab][i][j + k], vector);
          }
          const Expr row = slab * kSlabWidth + lane / kQuad * kQuad + i;
          const Expr column = lane % kQuad * 2 * kQuad + j + Lane(kQuad);
          block.push_back(Write(shared, {warp * per_warp + row * kSumsPitch + column}, vector));
        }
      }
    }
    block.push_back(Perform(warps > 1 ? kBlockBarrier : kWarpBarrier));

    const bool along_rows =
        !left_.axes.empty() && StrideOf(stage_.stores[0].indices[0], left_.axes.back()) == Expr(1);
    const Operand& fast = along_rows ? left_ : right_;
    const Operand& slow = along_rows ? right_ : left_;
    const int lanes = HoldsWholeVectors(fast.axes, kQuad) ? kQuad : 1;
    const int per_line = (along_rows ? rows : kSlabWidth) / lanes;
    const int threads = warps * kWarpSize;
    const int vectors = rows * kSlabWidth / lanes;
    const int per_thread = std::max(vectors / threads, 1);
    // Unrolled stores overlap their loads, which is worth less than short code if they do much
    // else.
    const int unroll = std::min(per_thread, ArithmeticCost({&stores[0].value, 1}) > 16 ? 2 : 4);
    const Expr trip = Axis("trip", per_thread / unroll);
    std::vector<Store> all;
    for (int copy = 0; copy < unroll; ++copy) {
      const Expr number = (trip * unroll + copy) * threads + program.thread() % threads;
      const Expr line = number % vectors / per_line;
      const Expr within = number % per_line * lanes + Lane(lanes);
      const Expr offset = along_rows ? within * kSumsPitch + line : line * kSumsPitch + within;
      Expr sum = shared({warp / warps * warps * per_warp + offset});
      for (int w = 1; w < warps; ++w) {
        sum = sum + shared({(warp / warps * warps + w) * per_warp + offset});
      }
      const Expr slow_at = (along_rows ? origin.column_slab : origin.row_slab) * kSlabWidth + line;
      const Expr fast_at =
          (along_rows ? origin.row_slab : origin.column_slab) * (kSlabWidth / lanes) +
          number % per_line;
      Substitution place = origin.batch;
      std::ranges::copy(AtVector(slow.axes, slow_at, 1), std::back_inserter(place));
      std::ranges::copy(AtVector(fast.axes, fast_at, lanes), std::back_inserter(place));
      const Expr inside =
          (number < vectors) & (slow_at < slow.width()) & (fast_at < fast.width() / lanes);
      const std::vector<Store> placed = Placed(stores, Substituter(place), inside);
      std::ranges::copy(Placed(placed, Substituter({{stage_.accumulators[0].state, sum}})),
                        std::back_inserter(all));
    }
    block.push_back(If(is_real, {For(trip, {WriteAll(std::move(all))})}));
  }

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

  const Stage& stage_;
  const std::vector<Expr> batch_;
  const Operand left_;
  const Operand right_;
  const DType sum_type_;
  const Expr depth_;
  const Expr steps_;  // Slabs of depth.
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
