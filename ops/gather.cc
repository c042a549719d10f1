#include "ops/gather.h"

#include <algorithm>

#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

// The least and the greatest of a literal's elements.
std::vector<Expr> Extremes(Builder& b, const Value& literal) {
  const Tensor* tensor = literal.constant();
  if (tensor == nullptr) return b.ReadIndices(literal);
  if (tensor->size() == 0) return {};
  int64_t least = kMaxSymbolMagnitude;
  int64_t greatest = -kMaxSymbolMagnitude;
  for (int64_t k = 0; k < tensor->size(); ++k) {
    const int64_t index =
        std::clamp(tensor->Get(k).as_int(), -kMaxSymbolMagnitude, kMaxSymbolMagnitude);
    least = std::min(least, index);
    greatest = std::max(greatest, index);
  }
  return {least, greatest};
}

// Checks elements of `indices` against `extent`. Those of a literal are checked
// once on the host, which leaves a plain load in the kernel.
std::function<CheckedIndex(const Indices&)> IndexReader(Builder& b, const Value& indices,
                                                        const Expr& extent) {
  RequireInteger(indices, "the indices");
  if (!indices.is_literal() || !IsSigned(indices.dtype()))
    return [=](const Indices& i) { return CheckIndex(indices(i), extent); };
  Expr wraps = false;
  for (const Expr& index : Extremes(b, indices)) {
    b.Require((index >= -extent) & (index < extent),
              "index {} is out of range for an axis of size {}", {index, extent});
    wraps = wraps | (index < 0);
  }
  return [=](const Indices& i) {
    const Expr index = Cast(DType::kIndex, indices(i));
    return CheckedIndex{Select(wraps & (index < 0), index + extent, index), true};
  };
}

Value Gather(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Value& indices = call.input(1);
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", 0), x.rank());
  const auto read = IndexReader(b, indices, x.dim(axis));
  const Shape shape = Join({Before(x.shape(), axis), indices.shape(), From(x.shape(), axis + 1)});
  return b.Map(shape, [&](const Indices& i) {
    const int end = axis + indices.rank();
    const CheckedIndex index = read(From(Before(i, end), axis));
    return x(Join({Before(i, axis), {index.position}, From(i, end)}), index.ok);
  });
}

Value GatherElements(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Value& indices = call.input(1);
  RequireRank(indices, x.rank(), "the indices");
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", 0), x.rank());
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) {
      b.Require(indices.dim(other) <= x.dim(other),
                "along axis {}, the indices have size {} but the data only {}",
                {other, indices.dim(other), x.dim(other)});
    }
  }
  const auto read = IndexReader(b, indices, x.dim(axis));
  return b.Map(indices.shape(), [&](const Indices& i) {
    const CheckedIndex index = read(i);
    return x(Replace(i, axis, index.position), index.ok);
  });
}

Value GatherND(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Value& indices = call.input(1);
  RequireRankAtLeast(indices, 1, "the indices");
  const int64_t batch_dims = call.Get<int64_t>("batch_dims", 0);
  if (batch_dims < 0 || batch_dims >= std::min(x.rank(), indices.rank()))
    Fail("attribute 'batch_dims' is out of range: ", batch_dims);
  const int batch = static_cast<int>(batch_dims);
  const auto depth = b.Simplify(indices.dim(-1)).AsInt();
  if (!depth) Unsupported("the last dimension of the indices must be known when compiling");
  if (*depth > x.rank() - batch)
    Fail("indices of ", *depth, " coordinates do not fit ", x.type().ToString());
  for (int axis = 0; axis < batch; ++axis)
    b.RequireEqual(x.dim(axis), indices.dim(axis), "the batch dimensions");

  const int outer = indices.rank() - 1;
  const int end = batch + static_cast<int>(*depth);
  return b.Map(Join({Before(indices.shape(), outer), From(x.shape(), end)}), [&](const Indices& i) {
    Indices source = Before(i, batch);
    Expr ok = true;
    for (int axis = batch; axis < end; ++axis) {
      const CheckedIndex index =
          CheckIndex(indices(Join({Before(i, outer), {axis - batch}})), x.dim(axis));
      source.push_back(index.position);
      ok = ok & index.ok;
    }
    return x(Join({source, From(i, outer)}), ok);
  });
}

}  // namespace

Registry GatherOperators() {
  return {
      {"Gather", Define({"axis"}, Gather)},
      {"GatherElements", Define({"axis"}, GatherElements)},
      {"GatherND", Define({"batch_dims"}, GatherND)},
  };
}

}  // namespace weft::ops
