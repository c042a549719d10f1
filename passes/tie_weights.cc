#include "passes/tie_weights.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/axes.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

// Panels are slower to gather from, which a smaller saving does not justify.
constexpr int64_t kSmallestTableBytes = 64 << 10;

// Where a table's elements lie in a constant of the shape [panel, depth, lane].
struct Tie {
  Value panels;
  int column_axis;  // The table's axis that is cut into panels.
};

// Exporters write a tied weight twice, once transposed, so only the contents can tell.
bool Holds(const Tie& tie, const Tensor& table) {
  const Tensor& panels = *tie.panels.constant();
  const int64_t columns = table.shape()[tie.column_axis];
  const int64_t depth = table.shape()[1 - tie.column_axis];
  const int64_t width = panels.shape()[2];
  if (panels.shape()[1] != depth || panels.shape()[0] * width < columns) return false;
  const int bytes = ByteWidth(table.dtype());
  const auto is_same = [&](int64_t in_table, int64_t in_panels) {
    if (panels.dtype() != table.dtype()) {  // Packing widens narrow floats.
      return panels.Get(in_panels).To(table.dtype()).bits() == table.Get(in_table).bits();
    }
    return std::memcmp(table.data() + in_table * bytes, panels.data() + in_panels * bytes, bytes) ==
           0;
  };
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t first = column / width * depth * width + column % width;
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t in_table = tie.column_axis == 0 ? column * depth + k : k * columns + column;
      if (!is_same(in_table, first + k * width)) return false;
    }
  }
  return true;
}

std::optional<Tie> FindTie(const Tensor& table, const std::vector<Value>& candidates) {
  for (const Value& panels : candidates) {
    for (int column_axis : {0, 1}) {
      if (const Tie tie{panels, column_axis}; Holds(tie, table)) return tie;
    }
  }
  return std::nullopt;
}

Expr LoadThrough(const Tie& tie, const Expr& load) {
  const Indices i = FullIndices(load);
  const Expr& column = i[tie.column_axis];
  const Expr& width = tie.panels.dim(2);
  return Cast(load.type(),
              tie.panels({column / width, i[1 - tie.column_axis], column % width}, load.mask()));
}

// Whether `node` picks elements of `table` by data, and not so many that it reads them all over.
bool OnlyGathers(const Node& node, const Value& table) {
  return node.kind == Node::Kind::kKernel &&
         std::ranges::all_of(node.kernel.stages, [&](const Stage& stage) {
           return std::ranges::all_of(LoadsFrom(stage, table), [&](const Expr& load) {
             return stage.primitive != Primitive::kContract && FlatOffset(load).has_loads() &&
                    Estimate(StepsOf(stage), 1) <= table.constant()->size();
           });
         });
}

bool IsLargeConstant(const Value& value, int rank) {
  return value.defined() && value.constant() != nullptr && value.rank() == rank &&
         value.dtype() != DType::kString && value.constant()->byte_size() >= kSmallestTableBytes;
}

}  // namespace

void TieWeights(Function& function, const PassContext& /*context*/) {
  absl::flat_hash_map<Value, bool> is_only_gathered;
  std::vector<Value> candidates;
  ForEachRegion(function.body, [&](Region& region) {
    for (const Node& node : region.nodes) {
      for (const Value& input : node.inputs) {
        if (IsLargeConstant(input, 3)) candidates.push_back(input);
        if (!IsLargeConstant(input, 2)) continue;
        is_only_gathered.try_emplace(input, true).first->second &= OnlyGathers(node, input);
      }
    }
    for (const Value& result : region.results) {
      if (IsLargeConstant(result, 2)) is_only_gathered[result] = false;
    }
  });

  absl::flat_hash_map<Value, Tie> ties;
  for (const auto& [table, qualifies] : is_only_gathered) {
    if (!qualifies) continue;
    if (const auto tie = FindTie(*table.constant(), candidates)) ties.emplace(table, *tie);
  }
  const auto is_tied = [&](const Value& value) { return value.defined() && ties.contains(value); };
  const ExprMapper redirect = BottomUp([&](const Expr& x) {
    return x.is(ExprKind::kLoad) && is_tied(x.buffer()) ? LoadThrough(ties.at(x.buffer()), x) : x;
  });
  ForEachRegion(function.body, [&](Region& region) {
    for (Node& node : region.nodes) {
      if (std::ranges::none_of(node.inputs, is_tied)) continue;
      for (Stage& stage : node.kernel.stages) MapBody(stage, redirect);
      Refresh(node);
    }
  });
}

}  // namespace weft
