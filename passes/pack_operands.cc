#include "passes/pack_operands.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"
#include "passes/fresh_axis.h"
#include "passes/products.h"

namespace weft {
namespace {

// With fewer rows, packing at run time costs more than reuse saves.
constexpr int64_t kFewestRowsToPack = 3;

// Strided rows use only some of a cache's sets, so many of them are better packed.
constexpr int64_t kLongestStridedPanel = 256;

void Extend(Indices& indices, const Indices& more) {
  indices.insert(indices.end(), more.begin(), more.end());
}

class Packer {
 public:
  Packer(const Node& node, Stage& stage, Contraction product, bool has_weights,
         const TargetCosts& costs, std::vector<Node>& nodes)
      : locations_(node.locations),

        stage_(stage),
        product_(std::move(product)),
        has_weights_(has_weights),
        costs_(costs),
        width_(PanelWidth(product_, costs)),
        dot_(stage_.inner_axes.empty() ? 1 : DotLength(product_, costs)),
        nodes_(nodes) {}

  void Run() {
    const DType type = product_.left.type();
    if (dot_ > 1) GroupInnerAxis();
    if (costs_.gathers_operands && product_.right.is(ExprKind::kCast)) {
      product_.right = Expr(product_.right.operand(0));
    }
    const Expr left = costs_.gathers_operands ? product_.left : Cast(type, Left());
    stage_.accumulators[0].element = left * Cast(type, Right());
  }

 private:
  // Splits off a last inner axis of `dot_` narrow elements, which must lie side by side.
  void GroupInnerAxis() {
    const Expr axis = stage_.inner_axes.back();
    const Expr group = FreshAxis(stage_, "group", CeilDiv(axis.extent(), dot_));
    const Expr member = FreshAxis(stage_, "member", dot_);
    const Expr position = group * dot_ + member;
    const auto grouped = [&](const Expr& x) { return Substitute(x, {{axis, position}}); };
    // Past the end of the axis, the left operand meets zeros, so it only has to exist.
    const auto left = WithWholeGroups(product_.left.operand(0));
    product_.left = left ? grouped(*left)
                         : When(position < axis.extent(), grouped(product_.left.operand(0)), 0);
    product_.right = When(position < axis.extent(), grouped(product_.right.operand(0)), 0);
    stage_.inner_axes.back() = group;
    stage_.inner_axes = WithoutConstants(stage_.inner_axes);
    stage_.inner_axes.push_back(member);
  }

  // If only the last inner axis runs along the rows of `load`'s buffer, reads rows that are long
  // enough for its last group, and a whole number of groups apart. That copies no window twice.
  std::optional<Expr> WithWholeGroups(const Expr& load) {
    if (AsStridedLoad(load, stage_) != load || load.buffer().rank() == 0) return std::nullopt;
    const Expr& axis = stage_.inner_axes.back();
    const Indices indices = FullIndices(load);
    if (UsedBy(indices.back(), stage_.inner_axes) != Indices{axis} ||
        StrideOf(indices.back(), axis) != Expr(1) ||
        std::ranges::count_if(indices, [&](const Expr& i) { return Contains(i, axis); }) > 1) {
      return std::nullopt;
    }
    const auto whole = [&](const Expr& n) { return CeilDiv(n, dot_) * dot_; };
    const Expr& length = load.buffer().dim(-1);
    Shape shape = load.buffer().shape();
    shape.back() =
        whole(length + (indices.back() == axis ? 0 : whole(axis.extent()) - axis.extent()));
    if (shape.back() == length) return load;
    const Indices i = MakeAxes("i", shape);
    return Emit(i, load.buffer()(i, i.back() < length))(indices);
  }

  Expr Left() {
    const Expr& left = product_.left;
    auto load = AsStridedLoad(left, stage_);
    if (load && dot_ > 1 && StrideOf(FlatOffset(*load), stage_.inner_axes.back()) != Expr(1))
      load.reset();
    if (load == left) return left;
    if (load) {  // Converting the buffer as it lies avoids repeating overlapping windows.
      const Indices i = MakeAxes("i", load->buffer().shape());
      return Emit(i, Substitute(left, {{*load, load->buffer()(i)}}))(FullIndices(*load));
    }
    Indices axes = UsedBy(left, stage_.axes);
    Extend(axes, stage_.inner_axes);
    return Emit(axes, left)(axes);
  }

  Expr Right() {
    if (IsOnePanel()) return product_.right;
    // Where the number of rows is known only at run time, so is whether to pack.
    const Expr packs =
        has_weights_ || dot_ > 1 ? true : Product(Extents(product_.rows)) >= kFewestRowsToPack;
    const Expr& column = product_.columns[0];
    const Expr panel =
        FreshAxis(stage_, "panel", Select(packs, CeilDiv(column.extent(), width_), 0));
    const Expr lane = FreshAxis(stage_, "lane", width_);
    const Expr packed_column = panel * width_ + lane;
    Substitution source = {{column, packed_column}};
    Indices written;
    Indices read;
    for (const Expr& axis : UsedBy(product_.right, product_.batch)) {
      // Heads that share a matrix share its panels.
      const Expr sharers = Sharers(product_.right, axis);
      written.push_back(Axis(axis.name(), axis.extent() / sharers));
      read.push_back(axis / sharers);
      source.emplace_back(axis, written.back() * sharers);
    }
    const auto complete = [&](Indices indices, const Expr& outer, const Expr& inner) {
      indices.push_back(outer);
      Extend(indices, stage_.inner_axes);
      indices.insert(indices.end() - (dot_ > 1), inner);
      return indices;
    };
    const Value packed =
        Emit(complete(written, panel, lane),
             When(packed_column < column.extent(), Substitute(product_.right, source), 0));
    return When(packs, packed(complete(read, column / width_, column % width_)), product_.right);
  }

  // Whether the right operand already is what packing would make, but for its strides.
  bool IsOnePanel() const {
    const Expr& right = product_.right;
    return dot_ == 1 && product_.columns[0].extent().AsInt() == width_ &&
           AsStridedLoad(right, stage_) == right && !has_weights_ &&
           stage_.inner_axes.size() == 1 &&
           Estimate(stage_.inner_axes[0].extent()) <= kLongestStridedPanel &&
           StrideOf(FlatOffset(right), product_.columns[0]) == Expr(1);
  }

  Value Emit(const Indices& indices, const Expr& element) {
    return nodes_.emplace_back(MapNode(indices, element, locations_)).outputs[0];
  }

  const std::vector<std::string>& locations_;

  Stage& stage_;
  Contraction product_;
  const bool has_weights_;  // Whether the right operand is hoisted, or read at every step.
  const TargetCosts& costs_;
  const int64_t width_;
  const int dot_;
  std::vector<Node>& nodes_;
};

// Makes the columns one axis, and the last, so that the operands keep their roles.
void JoinColumns(Stage& stage, Contraction& product) {
  for (const Expr& axis : product.columns) std::erase(stage.axes, axis);
  const Expr column = FreshAxis(stage, "column", Product(Extents(product.columns)));
  const ExprMapper join = Substituter(AsDigitsOf(product.columns, column));
  MapBody(stage, join);
  product.right = join(product.right);
  stage.axes.push_back(column);
  product.columns = {column};
}

bool IsWorthPacking(const Contraction& product, bool has_weights, const TargetCosts& costs) {
  if (Product(Extents(product.columns)).AsInt() == 0) return false;
  return has_weights ||
         (!costs.gathers_operands && Estimate(Product(Extents(product.rows))) >= kFewestRowsToPack);
}

// Packs the right operands that every step of a kernel reads again.
void PackForSteps(Node& node, const TargetCosts& costs, std::vector<Node>& nodes) {
  Kernel& kernel = node.kernel;
  const auto is_input = [&](const Expr& load) {
    return std::ranges::count(node.inputs, load.buffer()) > 0;
  };
  for (Stage& stage : kernel.stages) {
    auto product = AsContraction(stage);
    if (!product || AsStridedLoad(product->left, stage) != product->left ||
        Contains(product->right, kernel.step) ||
        !std::ranges::all_of(Collect(product->right, ExprKind::kLoad), is_input)) {
      continue;
    }
    // The packed buffer has these extents, so they cannot depend on the tile.
    Indices spanned = product->batch;
    Extend(spanned, product->columns);
    Extend(spanned, stage.inner_axes);
    const Shape extents = Extents(spanned);
    if (std::ranges::any_of(extents, &Expr::has_vars) || Product(extents).AsInt() == 0) continue;
    product->batch.insert(product->batch.begin(), kernel.tile_axes.begin(), kernel.tile_axes.end());
    JoinColumns(stage, *product);
    Packer(node, stage, *product, /*has_weights=*/true, costs, nodes).Run();
  }
  Refresh(node);
}

}  // namespace

void PackOperands(Function& function, const PassContext& context) {
  if (context.costs.tile_vectors == 0) return;
  ForEachRegion(function.body, [&](Region& region) {
    std::vector<Node> nodes;
    absl::flat_hash_set<Value> derived_weights;
    const auto is_weight = [&](const Value& x) {
      return x.is_literal() || derived_weights.contains(x);
    };
    for (Node& node : region.nodes) {
      if (node.kind == Node::Kind::kKernel && std::ranges::all_of(node.inputs, is_weight)) {
        for (const Value& output : node.outputs) {
          if (StaticShape(output.shape())) derived_weights.insert(output);
        }
      }
      Stage* stage = SoleStage(node);
      auto product = stage != nullptr ? AsContraction(*stage) : std::nullopt;
      const bool has_weights =
          product &&
          std::ranges::all_of(Collect(product->right, ExprKind::kLoad), is_weight, &Expr::buffer);
      if (product && IsWorthPacking(*product, has_weights, context.costs)) {
        JoinColumns(*stage, *product);
        Packer(node, *stage, *product, has_weights, context.costs, nodes).Run();
        Refresh(node);
      }
      if (node.kernel.step.defined()) PackForSteps(node, context.costs, nodes);
      nodes.push_back(std::move(node));
    }
    region.nodes = std::move(nodes);
  });
}

}  // namespace weft
