#include "codegen_cuda/slab_product.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen_cuda/intrinsics.h"
#include "ir/algebra.h"
#include "ir/axes.h"

namespace weft::cuda {
namespace {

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

// Replaces the loads that do not depend on `state` by locals, which it adds to `block`.
ExprMapper HoistLoads(const Expr& state, Block& block) {
  return BottomUp([state, &block](const Expr& x) {
    if (!x.is(ExprKind::kLoad) || Contains(x, state)) return x;
    const Expr local = Local(absl::StrCat("hoisted", block.size()), x.type(), x.lanes());
    block.push_back(Assign(local, x));
    return local;
  });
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

Span::Span(const Operand& operand, const Expr& first_slab, int slabs, Block& block)
    : axes_(operand.axes), first_slab_(first_slab) {
  int unit = 2 * kQuad;
  while (unit > 1 && !HoldsWholeVectors(axes_, unit)) unit /= 2;
  first_ = LetStart(block, operand.name, axes_, unit, first_slab * (kSlabWidth / unit)) * unit;
  const int width = slabs * kSlabWidth;
  length_ = width;
  if (ExactQuotient(operand.width(), width)) return;
  length_ = Let(block, operand.name + "_length", width + 1,
                Min(operand.width() - first_slab * kSlabWidth, width));
}

Substitution Span::At(const Expr& within, int lanes) const {
  return AtVector(axes_, first_ / lanes + within, lanes);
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
          Span(left_, Let(block, "tile_row", grid[1], digits[1]) * row_slabs, row_slabs, block),
          Span(right_, Let(block, "tile_column", grid[2], digits[2]) * column_slabs, column_slabs,
               block)};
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

SlabSums SlabProduct::StartSums(Block& block) const {
  SlabSums sums;
  int count = 0;
  for (auto& row : sums) {
    for (Expr& sum : row) {
      sum = Local(absl::StrCat(name_, "sum", count++), sum_type_);
      block.push_back(Assign(sum, 0));
    }
  }
  return sums;
}

void SlabProduct::Finish(const SlabSums& sums, int warps, const Origin& origin,
                         const Expr& row_slab, const Expr& column_slab,
                         const std::vector<Store>& stores, BlockProgram& program, Block& block,
                         Block* earlier) const {
  const int per_warp = kSlabWidth * kSumsPitch;
  const Value shared =
      program.Allocate(sum_type_, program.threads() / kWarpSize * per_warp, MemorySpace::kShared);
  const Expr warp = program.thread() / kWarpSize;
  const Expr lane = program.thread() % kWarpSize;
  for (int i = 0; i < kQuad; ++i) {
    for (int j = 0; j < 2 * kQuad; j += kQuad) {
      const Expr vector = AsVector(std::span(sums[i]).subspan(j, kQuad));
      const Expr row = lane / kQuad * kQuad + i;
      const Expr column = lane % kQuad * 2 * kQuad + j + Lane(kQuad);
      block.push_back(Write(shared, {warp * per_warp + row * kSumsPitch + column}, vector));
    }
  }
  block.push_back(Perform(warps > 1 ? kBlockBarrier : kWarpBarrier));

  const bool along_rows =
      !left_.axes.empty() && StrideOf(stage_.stores[0].indices[0], left_.axes.back()) == Expr(1);
  const Span& fast = along_rows ? origin.rows : origin.columns;
  const Span& slow = along_rows ? origin.columns : origin.rows;
  const int lanes = HoldsWholeVectors((along_rows ? left_ : right_).axes, kQuad) ? kQuad : 1;
  const int per_line = kSlabWidth / lanes;
  const int threads = warps * kWarpSize;
  const int vectors = kSlabWidth * per_line;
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
    const Expr slow_at = (along_rows ? column_slab : row_slab) * kSlabWidth + line;
    const Expr fast_at = (along_rows ? row_slab : column_slab) * per_line + number % per_line;
    Substitution place = origin.batch;
    std::ranges::copy(slow.At(slow_at, 1), std::back_inserter(place));
    std::ranges::copy(fast.At(fast_at, lanes), std::back_inserter(place));
    const Expr inside = (number < vectors) & slow.Holds(slow_at, 1) & fast.Holds(fast_at, lanes);
    std::vector<Store> placed = Placed(stores, Substituter(place), inside);
    if (earlier != nullptr && !trip.is(ExprKind::kVar) && unroll <= 2) {
      placed = Placed(placed, HoistLoads(stage_.accumulators[0].state, *earlier));
    }
    std::ranges::copy(Placed(placed, Substituter({{stage_.accumulators[0].state, sum}})),
                      std::back_inserter(all));
  }
  block.push_back(For(trip, {WriteAll(std::move(all))}));
}

}  // namespace weft::cuda
