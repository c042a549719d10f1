#include "ops/view.h"

#include "ir/algebra.h"
#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

Value Identity(Builder&, const OperatorCall& call) { return call.input(0); }

// Entry `axis` of a Reshape's target, where 0 copies the input's dimension.
Expr CopyIfZero(Builder& b, const OperatorCall& call, int axis, const Expr& size) {
  const Value& x = call.input(0);
  if (axis >= x.rank()) {
    b.Require(Ne(size, 0), "the shape has a 0 at axis {}, which the input lacks", {axis});
    return size;
  }
  const Expr copied = b.Simplify(x.dim(axis));
  if (size == copied) return size;
  // A target computed from other shapes almost never means to copy.
  if (call.input(1).is_literal() && !size.AsInt() &&
      b.Assume(Ne(size, 0) | Eq(copied, 0), "the computed size at axis {} is 0", {axis})) {
    return size;
  }
  return Select(Eq(size, 0), copied, size);
}

Value Reshape(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  Shape shape = ReadList(b, call.input(1), "the shape");
  Expr known = 1;
  Expr unknowns = 0;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Expr& size = shape[axis];
    size = b.Simplify(size);
    b.Require(size >= -1, "the shape holds the negative size {}", {size});
    if (!Flag(call, "allowzero")) size = CopyIfZero(b, call, axis, size);
    unknowns = unknowns + Select(size < 0, 1, 0);
    known = known * b.AsDimension(Select(size < 0, 1, size));
  }
  b.Require(unknowns <= 1, "the shape holds -1 more than once");
  b.Require(Eq(unknowns, 0) | (known > 0), "cannot infer a size beside a size of 0");

  const Expr count = b.Simplify(x.size());
  known = b.Simplify(known);
  const auto exact = unknowns.AsInt() == 1 ? ExactQuotient(count, known) : std::nullopt;
  const Expr inferred = exact ? *exact : count / Max(known, 1);
  b.Require(Eq(known * Select(Eq(unknowns, 1), inferred, 1), count),
            "cannot reshape {} elements to a shape whose known sizes multiply to {}",
            {count, known});
  for (Expr& size : shape) size = b.AsDimension(Select(size < 0, inferred, size));
  return Reshaped(b, x, shape);
}

Value Flatten(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const int axis = NormalizeBoundary(call.Get<int64_t>("axis", 1), x.rank());
  return Reshaped(b, x, {Product(Before(x.shape(), axis)), Product(From(x.shape(), axis))});
}

// The rank must be static, so a size that is not is required to differ from 1.
std::vector<Expr> AxesOfSizeOne(Builder& b, const Value& x) {
  std::vector<Expr> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Expr is_one = b.Simplify(Eq(x.dim(axis), 1));
    if (Proves(is_one)) {
      axes.emplace_back(axis);
    } else {
      b.Require(!is_one,
                "without axes, cannot squeeze axis {}, whose size was not "
                "known to be 1 when compiling; fix the input's shape",
                {axis});
    }
  }
  return axes;
}

Value Squeeze(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  std::vector<Expr> list;
  if (call.has_input(1)) list = ReadList(b, call.input(1), "the axes");
  const Axes axes(b, list.empty() ? AxesOfSizeOne(b, x) : list, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    b.Require((!axes.Has(axis)) | Eq(x.dim(axis), 1), "cannot squeeze axis {}, which has size {}",
              {axis, x.dim(axis)});
  }
  return b.Map(axes.Drop(x.shape()),
               [&](const Indices& i) { return x(axes.Restore(i, Indices(x.rank(), 0))); });
}

Value Unsqueeze(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const std::vector<Expr> list = ReadList(b, call.input(1), "the axes");
  const int rank = x.rank() + static_cast<int>(list.size());
  const Axes axes(b, list, rank);
  return b.Map(axes.Restore(x.shape(), Shape(rank, 1)),
               [&](const Indices& i) { return x(axes.Drop(i)); });
}

Value Permuted(Builder& b, const Value& x, const Ints& permutation) {
  if (std::ssize(permutation) != x.rank())
    Fail("the permutation has ", permutation.size(), " axes, but the input ", x.rank());
  const Axes axes(b, ToShape(permutation), x.rank());
  Shape shape;
  for (int k = 0; k < x.rank(); ++k) shape.push_back(Pick(x.shape(), axes[k]));
  return b.Map(shape, [&](const Indices& i) {
    Indices source;
    for (int axis = 0; axis < x.rank(); ++axis) source.push_back(axes.Lookup(axis, i, 0));
    return x(source);
  });
}

Value Transpose(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  Ints reversed;
  for (int axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return Permuted(b, x, call.Get<Ints>("perm", reversed));
}

Value Expand(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Shape shape = BroadcastShapes(b, {x.shape(), ReadShape(b, call.input(1))});
  return b.Map(shape, [&](const Indices& i) { return BroadcastLoad(b, x, shape, i); });
}

int64_t BlockSize(const OperatorCall& call) {
  RequireRank(call.input(0), 4, "the input");
  const int64_t size = call.Get<int64_t>("blocksize");
  if (size < 1 || size > (1 << 30)) Fail("attribute 'blocksize' is out of range: ", size);
  return size;
}

Value DepthToSpace(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const int64_t k = BlockSize(call);
  const Expr& n = x.dim(0);
  const Expr& h = x.dim(2);
  const Expr& w = x.dim(3);
  const Expr c = Divided(b, x.dim(1), k * k, "the channels");
  const Value blocks = Choice(call, "mode", {"DCR", "CRD"}) == "DCR"
                           ? Permuted(b, Reshaped(b, x, {n, k, k, c, h, w}), {0, 3, 4, 1, 5, 2})
                           : Permuted(b, Reshaped(b, x, {n, c, k, k, h, w}), {0, 1, 4, 2, 5, 3});
  return Reshaped(b, blocks, {n, c, h * k, w * k});
}

Value SpaceToDepth(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const int64_t k = BlockSize(call);
  const Expr& n = x.dim(0);
  const Expr& c = x.dim(1);
  const Expr h = Divided(b, x.dim(2), k, "the height");
  const Expr w = Divided(b, x.dim(3), k, "the width");
  const Value blocks = Permuted(b, Reshaped(b, x, {n, c, h, k, w, k}), {0, 3, 5, 1, 2, 4});
  return Reshaped(b, blocks, {n, c * k * k, h, w});
}

}  // namespace

Registry ViewOperators() {
  return {
      {"DepthToSpace", Define({"blocksize", "mode"}, DepthToSpace)},
      {"Expand", Define({}, Expand)},
      {"Flatten", Define({"axis"}, Flatten)},
      {"Identity", Define({}, Identity)},
      {"Reshape", Define({"allowzero"}, Reshape)},
      {"SpaceToDepth", Define({"blocksize"}, SpaceToDepth)},
      {"Squeeze", Define({}, Squeeze)},
      {"Transpose", Define({"perm"}, Transpose)},
      {"Unsqueeze", Define({}, Unsqueeze)},
  };
}

}  // namespace weft::ops
