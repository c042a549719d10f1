#include "passes/inline_maps.h"

#include <algorithm>
#include <utility>

#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/contraction.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

// Bounds the cost of each inlining, so that a long chain takes linear time.
constexpr size_t kLargestStage = 320;
constexpr int64_t kCheapCost = 2;
constexpr int64_t kDequantizingCost = 6;

enum class Weight : uint8_t { kView, kCheap, kCostly };

Weight Weigh(const Store& store) {
  if (Collect(store.value, ExprKind::kLoad).size() > 1) return Weight::kCostly;
  const int64_t cost = ArithmeticCost({&store.value, 1});
  const bool is_masked = store.value.is(ExprKind::kLoad) && !Proves(store.value.mask());
  if (cost == 0 && !is_masked) return Weight::kView;
  return cost <= kCheapCost ? Weight::kCheap : Weight::kCostly;
}

// Whether `store` converts weights from a narrower type. Hoisting would store them wide.
bool Dequantizes(const Store& store) {
  const std::vector<Expr> loads = Collect(store.value, ExprKind::kLoad);
  return ReadsOnlyConstants(store.value) && IsFloat(store.value.type()) &&
         ArithmeticCost({&store.value, 1}) <= kDequantizingCost &&
         std::ranges::any_of(loads, [&](const Expr& load) {
           return ByteWidth(load.type()) == 1 && load.buffer().size() == store.buffer.size();
         });
}

// Whether `reader` evaluates `loads` no more often, in all, than their buffer has elements.
bool ReadsOnce(const Stage& reader, const std::vector<Expr>& loads) {
  if (reader.primitive == Primitive::kSerial) return false;
  const Expr reads = StepsOf(reader) * loads.size();
  const Expr size = loads[0].buffer().size();
  return Proves(reads <= size) || ExactQuotient(size, reads);
}

// A register tile loads the left operand in place. The right one is packed, which can also do a
// little arithmetic.
bool KeepsOperandsPlain(const Stage& before, const Stage& after, Weight weight, const Value& buffer,
                        const TargetCosts& costs) {
  const auto old_product = AsContraction(before);
  if (!old_product) return true;
  const auto product = AsContraction(after);
  if (!product) return false;
  // Narrow integers stay as they are stored.
  if (DotLength(*old_product, costs) > 1) {
    return DotLength(*product, costs) > 1 && product->left.operand(0).is(ExprKind::kLoad) &&
           AsStridedLoad(product->left, after);
  }
  const auto reads_buffer = [&](const Expr& factor) {
    return std::ranges::any_of(Collect(factor, ExprKind::kLoad),
                               [&](const Expr& load) { return load.buffer() == buffer; });
  };
  if (reads_buffer(old_product->right) && weight == Weight::kCostly) return false;
  const Expr& left = product->left.is(ExprKind::kCast) ? product->left.operand(0) : product->left;
  if (costs.gathers_operands && left.is(ExprKind::kLoad) && !FlatOffset(left).has_loads())
    return true;
  return AsStridedLoad(product->left, after) || product->left == old_product->left;
}

std::optional<Stage> Inline(const Stage& map, const Stage& reader, bool is_sole_reader,
                            const TargetCosts& costs) {
  const Store& store = map.stores[0];
  const std::vector<Expr> loads = LoadsFrom(reader, store.buffer);
  if (loads.empty()) return reader;
  const Weight weight = AsContraction(reader) && Dequantizes(store) ? Weight::kCheap : Weigh(store);
  if (weight != Weight::kView) {
    const bool tolerates_cheap =
        reader.primitive == Primitive::kMap || reader.primitive == Primitive::kContract;
    if (!is_sole_reader) return std::nullopt;
    if (!(weight == Weight::kCheap && tolerates_cheap) && !ReadsOnce(reader, loads)) {
      return std::nullopt;
    }
  }
  Stage result = reader;
  ReplaceLoads(result, store.buffer, [&](const Expr& load) { return InlineLoad(map, load); });
  const size_t size = Subexpressions(ExprsOf(result)).size();
  if (size > kLargestStage && size > Subexpressions(ExprsOf(reader)).size()) return std::nullopt;
  if (!KeepsOperandsPlain(reader, result, weight, store.buffer, costs)) return std::nullopt;
  return result;
}

// Goes backwards, so that a value's readers have merged by the time it is reached: in
// x * sigmoid(x), x has one reader once the sigmoid is inlined.
void InlineRegion(Region& region, const TargetCosts& costs) {
  Dataflow flow(region);
  for (int position = static_cast<int>(region.nodes.size()) - 1; position >= 0; --position) {
    Node& node = region.nodes[position];
    const Stage* map = SoleStage(node);
    if (map == nullptr || PlainStore(*map) == nullptr) continue;
    const Value buffer = node.outputs[0];
    const std::vector<int> readers = flow.readers(buffer);
    bool is_needed = flow.is_result(buffer);
    for (int reader_position : readers) {
      Node& reader = region.nodes[reader_position];
      if (reader.kind != Node::Kind::kKernel || reader.kernel.tiled) {
        is_needed = true;
        continue;
      }
      flow.Remove(reader_position, reader);
      for (Stage& stage : reader.kernel.stages) {
        auto inlined = Inline(*map, stage, readers.size() == 1 && !flow.is_result(buffer), costs);
        is_needed |= !inlined;
        if (inlined) stage = *std::move(inlined);
      }
      Refresh(reader);
      flow.Add(reader_position, reader);
      if (std::ranges::count(reader.inputs, buffer) == 0) MergeLocations(node, reader);
    }
    if (!is_needed) {
      flow.Remove(position, node);
      Discard(node);
    }
  }
  Sweep(region);
}

}  // namespace

void InlineMaps(Function& function, const PassContext& context) {
  ForEachRegion(function.body, [&](Region& region) { InlineRegion(region, context.costs); });
}

}  // namespace weft
