#include "codegen_cpu/versions.h"

#include <utility>

#include "ir/concatenation.h"
#include "ir/contraction.h"
#include "ir/traverse.h"

namespace weft::cpu {

std::vector<Version> VersionsOf(const Stage& stage) {
  std::vector<Version> versions;
  if (stage.primitive == Primitive::kMap) {
    // A single masked load, as in padding, is cheaper than the parts would be.
    for (Stage& part : CutConcatenation(stage, 1)) versions.push_back({true, std::move(part)});
    return versions;
  }
  const auto product = AsContraction(stage);
  if (!product || !product->right.is(ExprKind::kSelect)) return {{true, stage}};
  const Expr& condition = product->right.operand(0);
  if (condition.has_vars() || condition.has_loads()) return {{true, stage}};
  versions = {{condition, stage}, {!condition, stage}};
  for (Version& version : versions) {
    Expr& element = version.stage.accumulators[0].element;
    element = Substitute(element, {{condition, version.condition == condition}});
  }
  return versions;
}

}  // namespace weft::cpu
