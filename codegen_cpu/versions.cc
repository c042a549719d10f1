#include "codegen_cpu/versions.h"

#include <utility>

#include "ir/axes.h"
#include "ir/concatenation.h"
#include "ir/contraction.h"
#include "ir/traverse.h"

namespace weft::cpu {

constexpr int64_t kFewRows = 4;

std::vector<Version> VersionsOf(const Stage& stage) {
  std::vector<Version> versions;
  if (stage.primitive == Primitive::kMap) {
    // A single masked load, as in padding, is cheaper than the parts would be.
    for (Stage& part : CutConcatenation(stage, 1)) versions.push_back({true, std::move(part)});
    return versions;
  }
  const auto product = AsContraction(stage);
  if (!product) return {{true, stage}};
  // Few rows do not repay packing, nor the strided reads of a register tile without it.
  Stage unpacked = stage;
  unpacked.primitive = Primitive::kReduce;
  if (!product->right.is(ExprKind::kSelect)) {
    const bool streams = Proves(Product(Extents(product->rows)) <= kFewRows) &&
                         product->right.type() == DType::kF32 &&
                         product->right.is(ExprKind::kLoad) &&
                         !ReadsOnlyConstants(product->right) &&
                         StrideOf(FlatOffset(product->right), product->columns.back()) == Expr(1);
    return {{true, streams ? unpacked : stage}};
  }
  const Expr& condition = product->right.operand(0);
  if (condition.has_vars() || condition.has_loads()) return {{true, stage}};
  versions = {{condition, stage}, {!condition, unpacked}};
  for (Version& version : versions) {
    Expr& element = version.stage.accumulators[0].element;
    element = Substitute(element, {{condition, version.condition == condition}});
  }
  return versions;
}

}  // namespace weft::cpu
