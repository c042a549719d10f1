#ifndef WEFT_OPS_INDEXING_H_
#define WEFT_OPS_INDEXING_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "ir/expr.h"
#include "ir/value.h"

// The one place where axes, indices and slice bounds are normalized.

namespace weft::ops {

// An axis in [-rank, rank), as one in [0, rank).
int NormalizeAxis(int64_t axis, int rank);
// As NormalizeAxis, for a place between axes: `rank` itself is allowed.
int NormalizeBoundary(int64_t axis, int rank);

// The elements of an integer vector (or scalar) of sizes, bounds or the like.
// They are constants, or expressions of symbols if known only at run time.
std::vector<Expr> ReadList(Builder& b, const Value& list, std::string_view what);
// The single element of an integer tensor, in the same way.
Expr ReadIndex(Builder& b, const Value& scalar, std::string_view what);
// As ReadIndex, for a dimension.
Expr ReadSize(Builder& b, const Value& scalar, std::string_view what);
// As ReadList, for the dimensions of a new tensor.
Shape ReadShape(Builder& b, const Value& shape);

// Distinct axes of a tensor, which may be known only at run time. Questions
// about them are selects, which fold when they are constants.
class Axes {
 public:
  Axes(Builder& b, const std::vector<Expr>& axes, int rank);
  // Those from `begin` to `end`.
  static Axes Range(int begin, int end, int rank);

  int size() const { return static_cast<int>(axes_.size()); }
  const Expr& operator[](int k) const { return axes_[k]; }  // In [0, rank).
  Expr Has(int axis) const;
  // values[k] if `axis` is the k-th of these, or else `fallback`.
  Expr Lookup(int axis, const std::vector<Expr>& values, const Expr& fallback) const;
  // The members of `full`, which has one for each axis of the tensor, that are
  // not at these axes.
  std::vector<Expr> Drop(const std::vector<Expr>& full) const;
  // The inverse of Drop: `rest`, with fill[axis] inserted at each of these.
  std::vector<Expr> Restore(const std::vector<Expr>& rest, const std::vector<Expr>& fill) const;

 private:
  Axes(std::vector<Expr> axes, int rank) : axes_(std::move(axes)), rank_(rank) {}
  Expr OthersBefore(int axis) const;

  std::vector<Expr> axes_;
  int rank_;
};

// `shape` as three dimensions: all before `axis`, the axis, and all after it.
Shape AroundAxis(Builder& b, const Shape& shape, const Expr& axis);

// list[position], for a position that is in range but need not be constant.
Expr Pick(const std::vector<Expr>& list, const Expr& position);

// 0 <= position < extent.
Expr InRange(const Expr& position, const Expr& extent);

// An integer from data as an index, clamped so that arithmetic on it cannot overflow.
Expr DataIndex(const Expr& element);

struct CheckedIndex {
  Expr position;  // Of type index, in [0, extent) where `ok`.
  Expr ok;        // Use it as the access's mask. It fails the call if false.
};

// An element of an index tensor, which must lie in [-extent, extent).
CheckedIndex CheckIndex(const Expr& index, const Expr& extent);

struct SliceRange {
  Expr first;  // Meaningful only where `count` is not zero.
  Expr count;
};

// What Python's range(start, end, step) selects of `extent` elements, with
// negative bounds counting from the end. Requires a step that is not zero.
SliceRange NormalizeSlice(Builder& b, const Expr& start, const Expr& end, const Expr& step,
                          const Expr& extent);

}  // namespace weft::ops

#endif  // WEFT_OPS_INDEXING_H_
