#include "ops/interpolation.h"

#include "base/error.h"
#include "ops/definition.h"

namespace weft::ops {
namespace {

constexpr size_t kMostNeighbours = 1024;

Expr SumOverTaps(const Value& x, const Indices& chosen, const Expr& is_read,
                 std::span<const std::vector<Tap>> taps, DType type) {
  if (taps.empty()) return Cast(type, x(chosen, is_read));
  Expr sum;
  for (const Tap& tap : taps.front()) {
    const Expr index = ClampToIndex(tap.position, x.dim(std::ssize(chosen)));
    const Expr term =
        Cast(type, tap.weight) *
        SumOverTaps(x, Join({chosen, {index}}), is_read & tap.is_read, taps.subspan(1), type);
    sum = sum.defined() ? sum + term : term;
  }
  return sum;
}

}  // namespace

Filter LinearFilter() {
  return {1, [](const Expr& distance) { return Max(1 - distance, 0); }};
}

Filter CubicFilter(double slope) {
  return {2, [=](const Expr& d) {
            // Factored, so that the weights at distances 1 and 2 are exactly zero.
            const Expr inner = (d - 1) * (((slope + 2) * d - 1) * d - 1);
            const Expr outer = slope * (d - 1) * (d - 2) * (d - 2);
            return Select(d <= 1, inner, Select(d < 2, outer, 0));
          }};
}

std::vector<Tap> TapsAround(const Expr& coordinate, const Filter& filter) {
  const Expr below = Floor(coordinate);
  const Expr fraction = coordinate - below;
  std::vector<Tap> taps;
  for (int step = 1 - filter.radius; step <= filter.radius; ++step) {
    taps.push_back({below + step, filter.weight(step > 0 ? step - fraction : fraction - step)});
  }
  return taps;
}

Expr IsInside(const Expr& position, const Expr& extent) {
  return (position >= 0) & (position < Cast(position.type(), extent));
}

Expr ClampToIndex(const Expr& position, const Expr& extent) {
  return Clamp(Cast(DType::kIndex, Cast(DType::kI32, position)), 0, extent - 1);
}

Expr Interpolate(const Value& x, const Indices& leading, const std::vector<std::vector<Tap>>& taps,
                 DType type) {
  size_t neighbours = 1;
  for (const std::vector<Tap>& axis : taps) {
    neighbours *= axis.size();
    if (neighbours > kMostNeighbours) Unsupported("cannot interpolate over ", taps.size(), " axes");
  }
  return SumOverTaps(x, leading, x.size() > 0, taps, type);
}

DType MixingType(DType type) {
  return type == DType::kF32 || BitWidth(type) < 32 ? DType::kF32 : DType::kF64;
}

Expr FromMixture(DType type, const Expr& mixture) {
  if (IsFloat(type)) return Cast(type, mixture);
  const Expr whole = Apply(ExprKind::kRound, {mixture});
  if (type == DType::kBool) return whole > 0;
  return Cast(type,
              Clamp(whole, Scalar::Lowest(type).as_double(), Scalar::Highest(type).as_double()));
}

}  // namespace weft::ops
