#include "ir/axes.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "ir/algebra.h"
#include "ir/traverse.h"

namespace weft {
namespace {

using enum ExprKind;

bool IsDivision(const Expr& x) { return x.is(kFloorDiv) || x.is(kFloorMod); }

size_t CountDivisions(const Stage& stage) {
  return std::ranges::count_if(Subexpressions(ExprsOf(stage)),
                               [](const Expr& x) { return IsDivision(x) && x.has_vars(); });
}

bool SplitOneAxis(Stage& stage, std::vector<Expr> Stage::* list) {
  for (const Expr& x : Subexpressions(ExprsOf(stage))) {
    if (!IsDivision(x) || x.operand(1).has_vars()) continue;
    const Expr& factor = x.operand(1);
    for (size_t i = 0; i < (stage.*list).size(); ++i) {
      const Expr axis = (stage.*list)[i];
      if (!Contains(x.operand(0), axis)) continue;
      const auto count = ExactQuotient(axis.extent(), factor);
      if (!count || count->AsInt() == 1) continue;
      const Expr outer = Axis(axis.name() + "o", *count);
      const Expr inner = Axis(axis.name() + "i", factor);
      Stage split = stage;
      MapBody(split, Substituter({{axis, outer * factor + inner}}));
      if (CountDivisions(split) >= CountDivisions(stage)) continue;
      (split.*list)[i] = inner;
      (split.*list).insert((split.*list).begin() + static_cast<int64_t>(i), outer);
      stage = std::move(split);
      return true;
    }
  }
  return false;
}

void MergeList(Stage& stage, std::vector<Expr> Stage::* list) {
  for (auto i = std::ssize(stage.*list) - 1; i > 0; --i) {
    const Expr outer = (stage.*list)[i - 1];
    const Expr inner = (stage.*list)[i];
    const Expr merged = Axis(absl::StrCat(outer.name(), "m"), outer.extent() * inner.extent());
    Stage result = stage;
    // The outer axis cancels exactly where the two only appear together.
    MapBody(result, Substituter({{inner, merged - outer * inner.extent()}}));
    (result.*list)[i] = merged;
    (result.*list).erase((result.*list).begin() + i - 1);
    if (std::ranges::count(Subexpressions(ExprsOf(result)), outer) == 0) stage = std::move(result);
  }
}

}  // namespace

int64_t Estimate(const Expr& size, int64_t symbol_size) {
  constexpr int64_t kLargest = int64_t{1} << 40;
  const Expr value = BottomUp([&](const Expr& x) {
    if (x.is(kSymbol)) return Expr(symbol_size);
    return x.is(kVar) && x.type() == DType::kIndex ? Expr(0) : x;
  })(size);
  const int64_t estimate = value.AsInt().value_or(symbol_size);
  return estimate < 0 ? symbol_size : std::min(estimate, kLargest);
}

Expr StepsOf(const Stage& stage) {
  return Product(Extents(stage.axes)) * Product(Extents(stage.inner_axes));
}

int64_t ArithmeticCost(std::span<const Expr> exprs) {
  int64_t cost = 0;
  for (const Expr& x : Subexpressions(exprs)) {
    const bool on_indices = !x.has_loads() && !IsFloat(x.type());
    if (on_indices || x.type() == DType::kIndex || x.kind() <= kLoad) continue;
    if (x.kind() >= kExp) {
      cost += 16;
    } else {
      cost += x.is(kDiv) || x.is(kRem) || x.is(kSqrt) ? 6 : 1;
    }
  }
  return cost;
}

void SplitAxes(Stage& stage) {
  const bool may_split_inner = stage.primitive != Primitive::kScan;
  while (SplitOneAxis(stage, &Stage::axes) ||
         (may_split_inner && SplitOneAxis(stage, &Stage::inner_axes))) {
  }
}

void FlattenAccesses(Stage& stage) {
  for (Store& store : stage.stores)
    store.indices = {FlatOffset(store.buffer.shape(), store.indices)};
  MapBody(stage, BottomUp([](const Expr& x) {
            return x.is(kLoad) ? x.buffer()({FlatOffset(x)}, x.mask()) : x;
          }));
}

void MergeAxes(Stage& stage) {
  if (stage.primitive == Primitive::kSerial) return;
  MergeList(stage, &Stage::axes);
  MergeList(stage, &Stage::inner_axes);
}

std::optional<Expr> StrideOf(const Expr& offset, const Expr& axis) {
  const auto linear = AsLinear(offset, axis);
  if (!linear) return std::nullopt;
  return linear->stride;
}

std::optional<Expr> SlidingAxis(const Stage& stage) {
  constexpr int64_t kWidestWindow = 15;
  if (stage.primitive != Primitive::kReduce || stage.axes.size() < 2 ||
      stage.accumulators.empty() || stage.inner_axes.empty() ||
      stage.inner_axes.back().extent().AsInt().value_or(kWidestWindow + 1) > kWidestWindow) {
    return std::nullopt;
  }
  const Expr& axis = stage.axes[stage.axes.size() - 2];
  for (const Expr& load : Collect(stage.accumulators[0].element, kLoad)) {
    const bool slides = std::ranges::any_of(load.indices(), [&](const Expr& index) {
      return Contains(index, axis) && Contains(index, stage.inner_axes.back());
    });
    if (slides && load.indices().size() > 1 && load.indices().back() == stage.axes.back())
      return axis;
  }
  return std::nullopt;
}

Substitution AsDigitsOf(const std::vector<Expr>& axes, const Expr& number) {
  const Indices digits = Unflatten(Extents(axes), number);
  Substitution substitution;
  for (size_t i = 0; i < axes.size(); ++i) substitution.emplace_back(axes[i], digits[i]);
  return substitution;
}

Expr ChunkExtent(const Expr& extent, const Expr& length, const Expr& chunk) {
  if (ExactQuotient(extent, length)) return length;
  int64_t unit = length.AsInt().value_or(1);
  for (const Expr& term : Terms(extent)) {
    const Expr& last = term.is(kMul) ? term.operands().back() : term;
    unit = std::gcd(unit, last.AsInt().value_or(1));
  }
  return Min(length / unit, extent / unit - chunk * (length / unit)) * unit;
}

}  // namespace weft
