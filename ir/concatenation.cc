#include "ir/concatenation.h"

#include <algorithm>
#include <utility>

#include "ir/algebra.h"
#include "ir/axes.h"
#include "ir/traverse.h"

namespace weft {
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

void Cut(const Stage& map, size_t most_sources, std::vector<Stage>& parts) {
  std::vector<Expr> masks;
  for (const Expr& load : LoadsOf(map)) {
    if (!Proves(load.mask())) masks.push_back(load.mask());
  }
  for (size_t i = 0; i < map.axes.size() && masks.size() > most_sources; ++i) {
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
      Cut(part, most_sources, parts);
    }
    return;
  }
  parts.push_back(map);
}

}  // namespace

std::vector<Stage> CutConcatenation(const Stage& stage, size_t most_sources) {
  if (stage.primitive != Primitive::kMap || stage.stores.size() != 1) return {stage};
  std::vector<Stage> parts;
  Cut(stage, most_sources, parts);
  // Boundaries on several axes multiply, as in a mosaic.
  if (parts.size() > 2 * LoadsOf(stage).size()) return {stage};
  return parts;
}

}  // namespace weft
