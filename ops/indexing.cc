#include "ops/indexing.h"

#include <utility>

#include "ops/definition.h"

namespace weft::ops {
namespace {

// Exporters write "to the end" as some huge bound, not always the largest.
constexpr int64_t kOpenBound = int64_t{1} << 29;

// A slice's bound, counted from the start and clamped to [low, high].
Expr ClampBound(Builder& b, const Expr& bound, const Expr& extent, const Expr& low,
                const Expr& high) {
  if (const auto value = bound.AsInt()) {
    const int64_t magnitude = *value < 0 ? -*value : *value;
    if (magnitude >= kMaxSymbolMagnitude ||
        (magnitude >= kOpenBound &&
         b.Assume(extent < magnitude, "the bound {} lies inside the axis", {bound}))) {
      return *value < 0 ? low : high;
    }
  }
  return Select(bound < 0, Max(bound + extent, low), Min(bound, high));
}

}  // namespace

int NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) Fail("axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int NormalizeBoundary(int64_t axis, int rank) {
  return axis == rank ? rank : NormalizeAxis(axis, rank);
}

std::vector<Expr> ReadList(Builder& b, const Value& list, std::string_view what) {
  RequireInteger(list, what);
  if (list.rank() != 0) RequireRank(list, 1, what);
  const Expr length = b.Simplify(list.size());
  if (!length.AsInt()) {
    Unsupported("the length of ", what, " must be known when compiling, but is ", length);
  }
  return b.ReadIndices(Reshaped(b, list, {length}));
}

Expr ReadIndex(Builder& b, const Value& scalar, std::string_view what) {
  RequireInteger(scalar, what);
  const Expr element = OnlyElement(b, scalar, what);
  return b.ReadIndices(b.Map({}, [&](const Indices&) { return element; }))[0];
}

Expr ReadSize(Builder& b, const Value& scalar, std::string_view what) {
  return b.AsDimension(ReadIndex(b, scalar, what));
}

Shape ReadShape(Builder& b, const Value& shape) {
  Shape extents = ReadList(b, shape, "the shape");
  for (Expr& extent : extents) extent = b.AsDimension(extent);
  return extents;
}

Axes::Axes(Builder& b, const std::vector<Expr>& axes, int rank) : rank_(rank) {
  if (std::ssize(axes) > rank) Fail(axes.size(), " axes are too many for rank ", rank);
  for (const Expr& axis : axes) {
    b.Require(InRange(axis + rank, 2 * rank), "axis {} is out of range for rank {}", {axis, rank});
    const Expr normalized = Select(axis < 0, axis + rank, axis);
    for (const Expr& earlier : axes_)
      b.Require(Ne(earlier, normalized), "axis {} is repeated", {normalized});
    axes_.push_back(normalized);
  }
}

Axes Axes::Range(int begin, int end, int rank) {
  std::vector<Expr> axes;
  for (int axis = begin; axis < end; ++axis) axes.emplace_back(axis);
  return {std::move(axes), rank};
}

Expr Axes::Has(int axis) const {
  Expr found = size() == rank_;
  for (const Expr& member : axes_) found = found | Eq(member, axis);
  return found;
}

Expr Axes::Lookup(int axis, const std::vector<Expr>& values, const Expr& fallback) const {
  Expr result = fallback;
  for (int k = 0; k < size(); ++k) result = Select(Eq(axes_[k], axis), values[k], result);
  return result;
}

Expr Axes::OthersBefore(int axis) const {
  Expr count = axis;
  for (const Expr& member : axes_) count = count - Select(member < axis, 1, 0);
  return count;
}

std::vector<Expr> Axes::Drop(const std::vector<Expr>& full) const {
  std::vector<Expr> rest;
  for (int k = 0; k < rank_ - size(); ++k) {
    // The last axis with at most k others before it is the k-th other.
    Expr member = full[k];
    for (int axis = k + 1; axis <= k + size(); ++axis)
      member = Select(OthersBefore(axis) <= k, full[axis], member);
    rest.push_back(member);
  }
  return rest;
}

std::vector<Expr> Axes::Restore(const std::vector<Expr>& rest,
                                const std::vector<Expr>& fill) const {
  if (rest.empty()) return fill;
  std::vector<Expr> full;
  for (int axis = 0; axis < rank_; ++axis) {
    full.push_back(Select(Has(axis), fill[axis], Pick(rest, OthersBefore(axis))));
  }
  return full;
}

Shape AroundAxis(Builder& b, const Shape& shape, const Expr& axis) {
  Expr before = 1;
  Expr after = 1;
  for (int k = 0; k < std::ssize(shape); ++k) {
    before = before * Select(k < axis, shape[k], 1);
    after = after * Select(k > axis, shape[k], 1);
  }
  return {b.AsDimension(before), b.AsDimension(Pick(shape, axis)), b.AsDimension(after)};
}

Expr Pick(const std::vector<Expr>& list, const Expr& position) {
  Expr picked = list.back();
  for (int k = static_cast<int>(list.size()) - 2; k >= 0; --k)
    picked = Select(Eq(position, k), list[k], picked);
  return picked;
}

Expr InRange(const Expr& position, const Expr& extent) {
  return (position >= 0) & (position < extent);
}

Expr DataIndex(const Expr& element) {
  return Cast(DType::kIndex,
              Clamp(Cast(DType::kI64, element), -kMaxSymbolMagnitude, kMaxSymbolMagnitude));
}

CheckedIndex CheckIndex(const Expr& index, const Expr& extent) {
  if (!IsInteger(index.type())) Fail("indices must have an integer type, not ", index.type());
  // The arithmetic of type index may assume that nothing overflows, which data
  // cannot promise until it has been checked.
  const Expr given = Cast(DType::kI64, index);
  const Expr size = Cast(DType::kI64, extent);
  const Expr position = IsSigned(index.type()) ? Select(given < 0, given + size, given) : given;
  return {Cast(DType::kIndex, position),
          Check(InRange(position, size), given,
                absl::StrCat("index {} is out of range for an axis of size ", extent))};
}

SliceRange NormalizeSlice(Builder& b, const Expr& start, const Expr& end, const Expr& step,
                          const Expr& extent) {
  b.Require(Ne(step, 0), "the step of a slice must not be 0");
  const Expr forward = step > 0;
  const Expr last = extent - 1;
  // Going backward, ONNX clamps the start to 0 where Python has -1.
  const Expr first = Select(forward, ClampBound(b, start, extent, 0, extent),
                            Min(ClampBound(b, start, extent, 0, last), last));
  const Expr stop =
      Select(forward, ClampBound(b, end, extent, 0, extent), ClampBound(b, end, extent, -1, last));
  const Expr distance = Max(Select(forward, stop - first, first - stop), 0);
  return {b.Simplify(first), b.AsDimension(CeilDiv(distance, Max(Max(step, -step), 1)))};
}

}  // namespace weft::ops
