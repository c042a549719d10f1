#include "passes/choose_layouts.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

using Order = std::vector<int>;  // The old position of each new dimension.

std::vector<Expr> Permute(const std::vector<Expr>& items, const Order& order) {
  std::vector<Expr> result;
  for (int i : order) result.push_back(items[i]);
  return result;
}

ExprMapper LoadPermuted(const Value& buffer, const Order& order) {
  return [=](const Expr& load) { return buffer(Permute(FullIndices(load), order), load.mask()); };
}

// Moves to the end the dimensions that vary with `axes`, unless they lead no other that varies.
std::optional<Order> MoveLast(const Indices& indices, const std::vector<Expr>& axes) {
  Order order(indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int d) {
    return std::ranges::none_of(axes, [&](const Expr& axis) { return Contains(indices[d], axis); });
  });
  if (WithoutConstants(Permute(indices, order)) == WithoutConstants(indices)) return std::nullopt;
  return order;
}

// Sorts `axes` by the dimension of `indices` in which each last appears; unused ones go first.
void SortAxes(std::vector<Expr>& axes, const Indices& indices) {
  std::ranges::stable_sort(axes, {}, [&](const Expr& axis) {
    auto d = std::ssize(indices) - 1;
    while (d >= 0 && !Contains(indices[d], axis)) --d;
    return d;
  });
}

std::optional<Expr> LargestLoad(std::vector<Expr> loads) {
  std::erase_if(loads, [](const Expr& load) { return load.buffer().is_literal(); });
  if (loads.empty()) return std::nullopt;
  return std::ranges::max(loads, {},
                          [](const Expr& load) { return Estimate(load.buffer().size()); });
}

class LayoutChooser {
 public:
  explicit LayoutChooser(Region& region) : region_(region), flow_(region) {}

  void Run() {
    std::vector<Node> nodes;
    for (Node& node : region_.nodes) {
      if (Stage* stage = SoleStage(node)) {
        if (stage->primitive != Primitive::kContract) SplitAxes(*stage);
        ChooseOutputs(*stage);
        OrderAxes(*stage);
        TransposeWeights(*stage, node.locations, nodes);
        Refresh(node);
      }
      nodes.push_back(node);
    }
    region_.nodes = std::move(nodes);
  }

 private:
  // The axes that should be fastest in what `stage` writes.
  std::vector<Expr> FastAxes(const Stage& stage) const {
    if (const auto product = AsContraction(stage)) return product->columns;
    std::vector<Expr> loads = LoadsOf(stage);
    const auto largest = LargestLoad(loads);
    // A broadcast source says nothing of the axes that it lacks.
    const auto lacks = [&](const Expr& axis) { return !Contains(*largest, axis); };
    if (!largest || FlatOffset(*largest).has_loads() || std::ranges::any_of(stage.axes, lacks))
      return {};
    const Indices indices = WithoutConstants(largest->indices());
    std::vector<Expr> axes = stage.axes;
    std::erase_if(
        axes, [&](const Expr& axis) { return indices.empty() || !Contains(indices.back(), axis); });
    return axes;
  }

  void ChooseOutputs(Stage& stage) {
    const std::vector<Expr> fast = FastAxes(stage);
    for (const Value& buffer : WrittenBy(stage)) {
      const auto order =
          MoveLast(std::ranges::find(stage.stores, buffer, &Store::buffer)->indices, fast);
      if (!order || !OnlyKernelsRead(region_, flow_, buffer)) continue;
      const Value permuted(Type{buffer.dtype(), Permute(buffer.shape(), *order)}, buffer.label());

      for (Store& store : stage.stores) {
        if (store.buffer != buffer) continue;
        store.buffer = permuted;
        store.indices = Permute(store.indices, *order);
      }
      RedirectLoads(region_, flow_, buffer, LoadPermuted(permuted, *order));
    }
  }

  static void OrderAxes(Stage& stage) {
    const auto product = AsContraction(stage);
    // Reordering a Contract's axes could swap the roles of its operands.
    if (!product) SortAxes(stage.axes, stage.stores[0].indices);
    const auto load =
        LargestLoad(product ? Collect(product->left, ExprKind::kLoad) : LoadsOf(stage));
    if (load) SortAxes(stage.inner_axes, load->indices());
  }

  // Gives a stage such as a depthwise convolution copies of its weights that run along its last
  // axis. Hoisting then makes them at compile time.
  static void TransposeWeights(Stage& stage, const std::vector<std::string>& locations,
                               std::vector<Node>& nodes) {
    if (stage.primitive != Primitive::kReduce || stage.axes.empty()) return;
    const auto data = LargestLoad(LoadsOf(stage));
    if (!data || StrideOf(FlatOffset(*data), stage.axes.back()) != Expr(1)) return;
    for (const Expr& load : LoadsOf(stage)) {
      const Value& weights = load.buffer();
      const auto order = MoveLast(FullIndices(load), {stage.axes.back()});
      if (!weights.is_literal() || !order || FlatOffset(load).has_loads()) continue;
      const Indices i = MakeAxes("i", weights.shape());
      nodes.push_back(MapNode(Permute(i, *order), weights(i), locations));
      ReplaceLoads(stage, weights, LoadPermuted(nodes.back().outputs[0], *order));
    }
  }

  Region& region_;
  const Dataflow flow_;
};

}  // namespace

void ChooseLayouts(Function& function, const PassContext& /*context*/) {
  ForEachRegion(function.body, [](Region& region) { LayoutChooser(region).Run(); });
}

}  // namespace weft
