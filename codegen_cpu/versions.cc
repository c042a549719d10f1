#include "codegen_cpu/versions.h"

#include <algorithm>
#include <utility>

#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/traverse.h"

namespace weft::cpu {
namespace {

// The places inside `axis` at which a test in the masks changes its answer.
std::vector<Expr> Boundaries(const std::vector<Expr>& masks, const Expr& axis) {
  std::vector<Expr> boundaries;
  for (const Expr& test : Collect(masks, ExprKind::kLt)) {
    if (test.operand(0).type() != DType::kIndex) continue;
    const auto excess = AsLinear(test.operand(0) - test.operand(1), axis);
    if (!excess || excess->base.has_vars() || excess->base.has_loads()) continue;
    const auto stride = excess->stride.AsInt().value_or(0);
    if (stride != 1 && stride != -1) continue;
    const Expr boundary = stride == 1 ? -excess->base : excess->base + 1;
    if (Proves(boundary >= 0) && Proves(boundary <= axis.extent())) boundaries.push_back(boundary);
  }
  return boundaries;
}

// Cuts a Map until each part reads one source. A single masked load, as in padding, is cheaper than
// the parts would be.
void CutAtBoundaries(const Stage& map, std::vector<Version>& parts) {
  std::vector<Expr> masks;
  for (const Expr& load : LoadsOf(map)) {
    if (!Proves(load.mask())) masks.push_back(load.mask());
  }
  for (size_t i = 0; i < map.axes.size() && masks.size() > 1; ++i) {
    const Expr& axis = map.axes[i];
    std::vector<Expr> boundaries = Boundaries(masks, axis);
    std::erase_if(boundaries, [&](const Expr& x) { return x.AsInt() == 0 || x == axis.extent(); });
    if (boundaries.empty()) continue;
    std::ranges::stable_sort(boundaries, {}, [](const Expr& x) { return Estimate(x); });
    const Expr& middle = boundaries[boundaries.size() / 2];
    for (const auto& [start, end] : {std::pair<Expr, Expr>{0, middle}, {middle, axis.extent()}}) {
      Stage part = map;
      part.axes[i] = Axis(axis.name(), end - start);
      MapBody(part, Substituter({{axis, start + part.axes[i]}}));
      part.axes = WithoutConstants(part.axes);
      CutAtBoundaries(part, parts);
    }
    return;
  }
  parts.push_back({true, map});
}

}  // namespace

std::vector<Version> VersionsOf(const Stage& stage) {
  std::vector<Version> versions;
  if (stage.primitive == Primitive::kMap && stage.stores.size() == 1) {
    CutAtBoundaries(stage, versions);
    // Boundaries on several axes multiply, as in a mosaic.
    if (versions.size() <= 2 * LoadsOf(stage).size()) return versions;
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
