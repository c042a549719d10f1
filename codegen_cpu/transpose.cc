#include "codegen_cpu/transpose.h"

#include <utility>
#include <vector>

#include "ir/axes.h"
#include "ir/lowering.h"
#include "ir/traverse.h"

namespace weft::cpu {
namespace {

std::vector<Expr> TransposedLoads(const Stage& stage, const Expr& axis) {
  std::vector<Expr> loads = LoadsOf(stage);
  std::erase_if(loads, [&](const Expr& load) {
    const Expr offset = FlatOffset(load);
    const auto stride = StrideOf(offset, stage.axes.back());
    return offset.has_loads() || load.mask().has_loads() || StrideOf(offset, axis) != Expr(1) ||
           stride == Expr(0) || stride == Expr(1);
  });
  return loads;
}

// Each round swaps one bit of the row number with the same bit of the lane number.
std::vector<Expr> Transpose(std::vector<Expr> rows) {
  const int lanes = static_cast<int>(rows.size());
  for (int bit = 1; bit < lanes; bit *= 2) {
    const Expr lane_has_bit = Ne(Cast(DType::kI32, Lane(lanes)) & bit, 0);
    std::vector<Expr> next;
    for (int i = 0; i < lanes; ++i) {
      const Expr other = Shuffle(rows[i ^ bit], bit);
      next.push_back((i & bit) != 0 ? Select(lane_has_bit, rows[i], other)
                                    : Select(lane_has_bit, other, rows[i]));
    }
    rows = std::move(next);
  }
  return rows;
}

}  // namespace

std::optional<Expr> TransposedAxis(const Stage& stage, const CpuMachine& machine) {
  const int64_t shortest = machine.vector_bytes / 8;
  if (stage.primitive != Primitive::kMap || stage.axes.size() < 2 ||
      Estimate(stage.axes.back().extent()) < shortest) {
    return std::nullopt;
  }
  for (const Expr& axis : std::span(stage.axes).first(stage.axes.size() - 1)) {
    if (Estimate(axis.extent()) >= shortest && !TransposedLoads(stage, axis).empty()) return axis;
  }
  return std::nullopt;
}

Block TransposingLoops(const Stage& stage, const Expr& axis, const CpuMachine& machine,
                       const std::function<Block(const Stage&)>& lower) {
  const int lanes = machine.vector_bytes / 4;
  const Expr& last = stage.axes.back();
  const Expr row_block = Axis("row_block", CeilDiv(axis.extent(), lanes));
  const Expr column_block = Axis("column_block", CeilDiv(last.extent(), lanes));
  const Expr rows = ChunkExtent(axis.extent(), lanes, row_block);
  const Expr columns = ChunkExtent(last.extent(), lanes, column_block);
  const Expr row = Axis("block_row", rows);
  const Expr column = Axis("block_column", columns);

  Block body;
  Substitution in_block = {{axis, row_block * lanes + row}, {last, column_block * lanes + column}};
  for (const Expr& load : TransposedLoads(stage, axis)) {
    const Value block(Type{load.type(), {lanes, lanes}});
    std::vector<Expr> vectors;
    for (int i = 0; i < lanes; ++i) {
      const Expr vector = Substitute(
          load, {{axis, row_block * lanes + Lane(lanes)}, {last, column_block * lanes + i}});
      vectors.push_back(Guard(vector, (Lane(lanes) < rows) & (i < columns)));
    }
    std::vector<Store> stores;
    for (const Expr& vector : Transpose(std::move(vectors))) {
      stores.push_back({block, {stores.size(), Lane(lanes)}, vector});
    }
    body.push_back(Allocate(block, MemorySpace::kStack));
    body.push_back(WriteAll(std::move(stores)));
    in_block.emplace_back(load, block({row * lanes + column}));
  }
  Stage map{.axes = WithoutConstants({row, column}), .stores = stage.stores};
  MapBody(map, Substituter(in_block));
  Append(body, lower(map));

  std::vector<Expr> outer = stage.axes;
  outer.pop_back();
  std::erase(outer, axis);
  outer.insert(outer.end(), {row_block, column_block});
  return Nest(outer, std::move(body));
}

}  // namespace weft::cpu
