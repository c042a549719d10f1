#include "codegen_cpu/saturation.h"

#include <cstdint>
#include <vector>

#include "ir/byte_pairs.h"

namespace weft::cpu {
namespace {

using enum DType;

// A repair costs about four steps, and a tile that needs none takes two for each.
constexpr int64_t kFewestVectorsPerRepair = 4;

}  // namespace

std::optional<SaturationRepair> SaturationRepair::Plan(const Value& weights, int lanes) {
  const Tensor* tensor = weights.constant();
  if (tensor == nullptr || tensor->size() == 0) return std::nullopt;
  const int64_t panels = tensor->shape()[0];
  const int64_t vectors = tensor->size() / panels / (int64_t{4} * lanes);
  std::vector<int64_t> table(panels + 1, panels + 1);
  const int8_t* pair = tensor->data<int8_t>();
  for (int64_t panel = 0; panel < panels; ++panel) {
    for (int64_t vector = 0; vector < vectors; ++vector) {
      bool saturates = false;
      for (int i = 0; i < 2 * lanes; ++i, pair += 2) saturates |= CanSaturate(pair[0], pair[1]);
      if (saturates) table.push_back(vector);
    }
    table[panel + 1] = std::ssize(table);
  }
  if ((table[panels] - table[0]) * kFewestVectorsPerRepair > panels * vectors) return std::nullopt;
  SaturationRepair repair;
  repair.weights_ = weights;
  repair.table_ = Value::Constant(Tensor::FromInts(kI64, {std::ssize(table)}, table));
  return repair;
}

Block SaturationRepair::Repair(const TileCall& call, const Expr& panel,
                               const std::function<Address(const Expr& row)>& left) const {
  const auto entry = [&](const Expr& at) { return Cast(kIndex, table_({at})); };
  const Expr first = Local("first_repair", kIndex);
  const Expr count = Local("repairs", kIndex);
  const Expr repair = Axis("repair", count);
  const Expr vector = Local("repaired_vector", kIndex);
  const Expr vectors = weights_.dim(-2) / call.lanes;
  const Expr row = Axis("repaired_row", call.rows);
  const Expr quads = Local("weight_quads", kI32, call.lanes);
  const Expr quad = Local("quad", kI32);

  const Address start = left(row);
  const Indices place = {call.sums.offset + row * call.sums_stride + vector % vectors * call.lanes +
                         Lane(call.lanes)};
  const Expr sums = call.sums.buffer(place);
  const Expr lost = Intrinsic("dot4", kI32, {sums, quad, quads}) -
                    Intrinsic("small_dot4", kI32, {sums, quad, quads});
  const Expr panel_start = panel * (weights_.size() / weights_.dim(0));
  return {
      AssignAll({first, count}, {entry(panel), entry(panel + 1) - entry(panel)}),
      For(repair, {Assign(vector, entry(first + repair)),
                   LoadBytes(quads, {weights_, panel_start + vector * call.lanes * 4}),
                   For(row, {LoadBytes(quad, {start.buffer, start.offset + vector / vectors * 4}),
                             Write(call.sums.buffer, place, sums + lost)})})};
}

}  // namespace weft::cpu
