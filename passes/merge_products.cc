#include "passes/merge_products.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"
#include "passes/fresh_axis.h"

namespace weft {
namespace {

// Columns come in runs of this many, so that all lanes of a vector go to the same buffer.
constexpr int64_t kRun = 8;
// Every column evaluates every store's arithmetic.
constexpr size_t kMostStores = 4;

std::optional<Contraction> AsMergeable(Node& node) {
  const Stage* stage = SoleStage(node);
  auto product = stage != nullptr ? AsContraction(*stage) : std::nullopt;
  if (!product || !product->batch.empty() || product->columns.size() != 1 ||
      !ReadsOnlyConstants(product->right) || ReadsOnlyConstants(product->left)) {
    return std::nullopt;
  }
  const int64_t columns = product->columns[0].extent().AsInt().value_or(0);
  return columns > 0 && columns % kRun == 0 ? product : std::nullopt;
}

// A factor before it is widened, which is how its weights are best stored.
Expr Stored(const Expr& factor) { return factor.is(ExprKind::kCast) ? factor.operand(0) : factor; }

Stage Merge(const Stage& first, const Contraction& a, const Stage& second, const Contraction& b) {
  const Expr boundary = a.columns[0].extent();
  const Expr column = FreshAxis(first, "column", boundary + b.columns[0].extent());
  const Expr in_first = column / kRun < boundary / kRun;
  Stage merged = first;
  merged.axes = a.rows;
  merged.axes.push_back(column);
  merged.stores.clear();
  const auto take = [&](const Stage& stage, const Contraction& product, const Expr& start,
                        const Expr& condition) {
    const ExprMapper shift =
        Substituter({{product.columns[0], column - start},
                     {stage.accumulators[0].state, first.accumulators[0].state}});
    for (Store store : stage.stores) {
      MapExprs(store, [&](const Expr& x) { return Guard(shift(x), condition); });
      store.mask = store.mask & condition;
      merged.stores.push_back(std::move(store));
    }
    return Guard(shift(Stored(product.right)), condition);
  };
  const Expr first_weights = take(first, a, 0, in_first);
  const Expr weights = Select(in_first, first_weights, take(second, b, boundary, !in_first));
  merged.accumulators[0].element = a.left * Cast(a.left.type(), weights);
  return merged;
}

// An earlier product moves down to its sibling, if nothing in between needs it.
void MergeRegion(Region& region) {
  Dataflow flow(region);
  absl::flat_hash_map<Expr, int> latest;  // By left operand.
  for (int position = 0; position < std::ssize(region.nodes); ++position) {
    Node& node = region.nodes[position];
    const auto product = AsMergeable(node);
    if (!product) continue;
    const auto [entry, is_new] = latest.try_emplace(product->left, position);
    if (is_new) continue;
    const int source = std::exchange(entry->second, position);
    Node& earlier = region.nodes[source];
    const auto sibling = AsMergeable(earlier);
    Stage& stage = *SoleStage(node);
    const Stage& first = *SoleStage(earlier);
    const bool can_move = std::ranges::all_of(earlier.outputs, [&](const Value& output) {
      const std::vector<int> readers = flow.readers(output);
      return readers.empty() || readers[0] > position;
    });
    if (!sibling || !can_move || sibling->rows != product->rows ||
        first.inner_axes != stage.inner_axes ||
        Stored(sibling->right).type() != Stored(product->right).type() ||
        first.stores.size() + stage.stores.size() > kMostStores) {
      continue;
    }
    flow.Remove(source, earlier);
    flow.Remove(position, node);
    stage = Merge(first, *sibling, stage, *product);
    MergeLocations(earlier, node);
    Refresh(node);
    flow.Add(position, node);
    Discard(earlier);
  }
  Sweep(region);
}

}  // namespace

void MergeProducts(Function& function, const PassContext& context) {
  if (context.costs.gathers_operands) ForEachRegion(function.body, MergeRegion);
}

}  // namespace weft
