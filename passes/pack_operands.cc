#include "passes/pack_operands.h"

#include <algorithm>
#include <utility>

#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

// With fewer rows, packing at run time costs more than reuse saves.
constexpr int64_t kFewestRowsToPack = 3;

void Extend(Indices& indices, const Indices& more) {
  indices.insert(indices.end(), more.begin(), more.end());
}

Indices UsedBy(const Expr& factor, Indices axes) {
  std::erase_if(axes, [&](const Expr& axis) { return !Contains(factor, axis); });
  return axes;
}

class Packer {
 public:
  Packer(const Node& node, const TargetCosts& costs, std::vector<Node>& nodes)
      : node_(node), stage_(node.kernel.stages[0]), costs_(costs), nodes_(nodes) {}

  Expr Left(const Contraction& product) {
    const auto load = AsStridedLoad(product.left, stage_);
    if (load == product.left) return product.left;
    if (load) {  // Converting the buffer as it lies avoids repeating overlapping windows.
      const Indices i = MakeAxes("i", load->buffer().shape());
      const Expr element = Substitute(product.left, {{*load, load->buffer()(i)}});
      return Emit(i, element)(FullIndices(*load));
    }
    Indices axes = UsedBy(product.left, stage_.axes);
    Extend(axes, stage_.inner_axes);
    return Emit(axes, product.left)(axes);
  }

  Expr Right(const Contraction& product) {
    const int64_t width = PanelWidth(product, costs_);
    const Expr& column = product.columns[0];
    const Expr& columns = column.extent();
    if (IsOnePanel(product, width)) return product.right;
    const Expr panel = Axis("panel", CeilDiv(columns, width));
    const Expr lane = Axis("lane", width);
    const Expr packed_column = panel * width + lane;
    const Expr element = Substitute(product.right, {{column, packed_column}});
    const auto indices = [&](const Expr& outer, const Expr& inner) {
      Indices result = UsedBy(product.right, product.batch);
      result.push_back(outer);
      Extend(result, stage_.inner_axes);
      result.push_back(inner);
      return result;
    };
    const Value packed = Emit(indices(panel, lane), When(packed_column < columns, element, 0));
    return packed(indices(column / width, column % width));
  }

 private:
  // Whether the right operand already is what packing would make, but for its strides.
  bool IsOnePanel(const Contraction& product, int64_t width) const {
    return product.columns[0].extent().AsInt() == width &&
           AsStridedLoad(product.right, stage_) == product.right &&
           !product.right.buffer().is_literal() && stage_.inner_axes.size() == 1 &&
           StrideOf(FlatOffset(product.right), product.columns[0]) == Expr(1);
  }

  Value Emit(const Indices& indices, const Expr& element) {
    return nodes_.emplace_back(MapNode(indices, element, node_.locations)).outputs[0];
  }

  const Node& node_;
  const Stage& stage_;
  const TargetCosts& costs_;
  std::vector<Node>& nodes_;
};

// Makes the columns one axis, and the last, so that the operands keep their roles.
void JoinColumns(Stage& stage, Contraction& product) {
  const Expr column = Axis("column", Product(Extents(product.columns)));
  const ExprMapper join = Substituter(AsDigitsOf(product.columns, column));
  MapBody(stage, join);
  product.right = join(product.right);
  for (const Expr& axis : product.columns) std::erase(stage.axes, axis);
  stage.axes.push_back(column);
  product.columns = {column};
}

bool IsWorthPacking(const Contraction& product) {
  if (Product(Extents(product.columns)).AsInt() == 0) return false;
  return ReadsOnlyConstants(product.right) ||
         Estimate(Product(Extents(product.rows))) >= kFewestRowsToPack;
}

}  // namespace

void PackOperands(Function& function, const PassContext& context) {
  if (context.costs.tile_vectors == 0) return;
  ForEachRegion(function.body, [&](Region& region) {
    std::vector<Node> nodes;
    for (Node& node : region.nodes) {
      Stage* stage = SoleStage(node);
      auto product = stage != nullptr ? AsContraction(*stage) : std::nullopt;
      if (product && IsWorthPacking(*product)) {
        JoinColumns(*stage, *product);
        Packer packer(node, context.costs, nodes);
        const Expr left = packer.Left(*product);
        stage->accumulators[0].element = left * packer.Right(*product);
        Refresh(node);
      }
      nodes.push_back(std::move(node));
    }
    region.nodes = std::move(nodes);
  });
}

}  // namespace weft
