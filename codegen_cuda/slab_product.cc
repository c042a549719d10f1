#include "codegen_cuda/slab_product.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen_cuda/intrinsics.h"
#include "ir/algebra.h"
#include "ir/axes.h"

namespace weft::cuda {
namespace {

// Rows of sums in shared memory are padded, so that a column does not lie in one bank.
constexpr int kSumsPitch = kSlabWidth + kQuad;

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

}  // namespace

Expr AsVector(std::span<const Expr> elements) {
  Expr vector = elements[0];
  for (int k = 1; k < kQuad; ++k) vector = Select(Eq(Lane(kQuad), k), elements[k], vector);
  return vector;
}

Vectors Operand::Locals(std::string_view role) const {
  Vectors locals;
  for (int i = 0; i < kQuad; ++i) {
    locals.push_back(Local(absl::StrCat(name, "_", role, i), value.type(), kQuad));
  }
  return locals;
}

SlabPart Operand::Unpack(const Vectors& vectors) const {
  SlabPart part;
  for (int v = 0; v < kQuad; ++v) {
    for (int i = 0; i < kQuad; ++i) {
      (vectors_run_across ? part[i][v] : part[v][i]) = ElementOf(vectors[v], i);
    }
  }
  return part;
}

SlabProduct::SlabProduct(const Stage& stage, const Contraction& product, const std::string& name)
    : stage_(stage),
      name_(name),
      batch_(product.batch),
      left_(MakeOperand(name + "left", Cast(OperandType(product), product.left), product.rows)),
      right_(
          MakeOperand(name + "right", Cast(OperandType(product), product.right), product.columns)),
      sum_type_(product.left.type()),
      depth_(Product(Extents(stage.inner_axes))),
      steps_(CeilDiv(depth_, kSlabDepth)) {}

Shape SlabProduct::Grid(int row_slabs, int column_slabs) const {
  return {Product(Extents(batch_)), CeilDiv(left_.width(), row_slabs * kSlabWidth),
          CeilDiv(right_.width(), column_slabs * kSlabWidth)};
}

Origin SlabProduct::Locate(const Expr& tile, int row_slabs, int column_slabs, Block& block) const {
  const Shape grid = Grid(row_slabs, column_slabs);
  const Indices digits = Unflatten(grid, tile);
  return {AsDigitsOf(batch_, Let(block, "matrix", grid[0], digits[0])),
          Let(block, "tile_row", grid[1], digits[1]) * row_slabs,
          Let(block, "tile_column", grid[2], digits[2]) * column_slabs};
}

Vectors SlabProduct::Bind(const Operand& operand, const Origin& origin, const Expr& slab,
                          const Expr& lane, Block& block) const {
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

Vectors SlabProduct::Load(const Operand& operand, const Vectors& bound, const Expr& quad) const {
  const bool whole_quads = ExactQuotient(depth_, kQuad).has_value();
  Vectors values;
  for (int i = 0; i < kQuad; ++i) {
    const Expr within = operand.vectors_run_across ? Expr(i) : Lane(kQuad);
    const Expr inside = whole_quads ? quad < depth_ / kQuad : quad * kQuad + within < depth_;
    Substitution place = AtVector(stage_.inner_axes, quad, kQuad);
    for (auto& [axis, position] : place) position = Substitute(position, {{Lane(kQuad), within}});
    values.push_back(When(inside, Substitute(bound[i], place), Constant(bound[i].type(), 0)));
  }
  return values;
}

Stmt SlabProduct::Fetch(const Operand& operand, const Vectors& bound, const Expr& step,
                        const Expr& lane) const {
  Block block;
  const Expr quad = Let(block, "step", steps_, step) * (kSlabDepth / kQuad) + lane % kQuad;
  block.push_back(AssignAll(operand.Locals("next"), Load(operand, bound, quad)));
  return If(step < steps_, std::move(block));
}

std::vector<SlabSums> SlabProduct::StartSums(int slabs, Block& block) const {
  std::vector<SlabSums> sums(slabs);
  int count = 0;
  for (SlabSums& slab : sums) {
    for (auto& row : slab) {
      for (Expr& sum : row) {
        sum = Local(absl::StrCat(name_, "sum", count++), sum_type_);
        block.push_back(Assign(sum, 0));
      }
    }
  }
  return sums;
}

void SlabProduct::Finish(const std::vector<SlabSums>& sums, int warps, const Origin& origin,
                         const std::vector<Store>& stores, const Expr& is_real,
                         BlockProgram& program, Block& block) const {
  const int rows = static_cast<int>(sums.size()) * kSlabWidth;
  const int per_warp = rows * kSumsPitch;
  const Value shared =
      program.Allocate(sum_type_, program.threads() / kWarpSize * per_warp, MemorySpace::kShared);
  const Expr warp = program.thread() / kWarpSize;
  const Expr lane = program.thread() % kWarpSize;
  for (int slab = 0; slab < std::ssize(sums); ++slab) {
    for (int i = 0; i < kQuad; ++i) {
      for (int j = 0; j < 2 * kQuad; j += kQuad) {
        const Expr vector = AsVector(std::span(sums[slab][i]).subspan(j, kQuad));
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

}  // namespace weft::cuda
