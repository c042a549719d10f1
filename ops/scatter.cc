#include "ops/scatter.h"

#include <string>

#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

// Sets the value of a store whose place is known, by the call's reduction.
void Combine(const OperatorCall& call, const Expr& update, Store& store) {
  const std::string reduction = Choice(call, "reduction", {"none", "add", "mul", "max", "min"});
  const Expr old = store.buffer(store.indices, store.mask);
  const bool is_bool = update.type() == DType::kBool;
  store.value = reduction == "none"  ? update
                : reduction == "max" ? Max(old, update)
                : reduction == "min" ? Min(old, update)
                : reduction == "add" ? (is_bool ? old | update : old + update)
                                     : (is_bool ? old & update : old * update);
}

Value ScatterElements(Builder& b, const OperatorCall& call) {
  const Value& data = call.input(0);
  const Value& indices = call.input(1);
  const Value& updates = call.input(2);
  CommonType({data, updates});
  RequireInteger(indices, "the indices");
  RequireRank(indices, data.rank(), "the indices");
  RequireShape(b, updates, indices.shape(), "the updates");
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", 0), data.rank());
  for (int other = 0; other < data.rank(); ++other) {
    if (other == axis) continue;
    b.Require(indices.dim(other) <= data.dim(other),
              "along axis {}, there are {} indices for {} elements",
              {other, indices.dim(other), data.dim(other)});
  }
  return b.Scatter(data, Remove(indices.shape(), axis), {indices.dim(axis)},
                   [&](const Indices& i, const Indices& r, Store& store) {
                     const Indices point = Insert(i, axis, r[0]);
                     const CheckedIndex target = CheckIndex(indices(point), data.dim(axis));
                     store.indices = Replace(point, axis, target.position);
                     store.mask = target.ok;
                     Combine(call, updates(point), store);
                   });
}

Value ScatterNd(Builder& b, const OperatorCall& call) {
  const Value& data = call.input(0);
  const Value& indices = call.input(1);
  const Value& updates = call.input(2);
  CommonType({data, updates});
  RequireInteger(indices, "the indices");
  RequireRankAtLeast(indices, 1, "the indices");
  // The ranks give the length of an index tuple, even if its dimension is symbolic.
  const int depth = data.rank() + indices.rank() - 1 - updates.rank();
  if (depth < 0 || depth > data.rank()) Fail("the updates cannot have rank ", updates.rank());
  b.RequireEqual(indices.dim(-1), depth, "the length of an index and the number of indexed axes");
  const Shape tuples = Before(indices.shape(), -1);
  const Shape slice = From(data.shape(), depth);
  RequireShape(b, updates, Join({tuples, slice}), "the updates");
  return b.Scatter(data, slice, tuples, [&](const Indices& i, const Indices& r, Store& store) {
    for (int axis = 0; axis < depth; ++axis) {
      const CheckedIndex target = CheckIndex(indices(Join({r, {axis}})), data.dim(axis));
      store.indices.push_back(target.position);
      store.mask = store.mask & target.ok;
    }
    store.indices = Join({store.indices, i});
    Combine(call, updates(Join({r, i})), store);
  });
}

Value TensorScatter(Builder& b, const OperatorCall& call) {
  const Value& cache = call.input(0);
  const Value& update = call.input(1);
  CommonType({cache, update});
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", -2), cache.rank());
  if (axis == 0) Fail("the sequence axis cannot be that of the batch");
  RequireRank(update, cache.rank(), "the update");
  const Expr& length = update.dim(axis);
  const Expr& capacity = cache.dim(axis);
  RequireShape(b, update, Replace(cache.shape(), axis, length), "the update");
  b.Require(length <= capacity, "{} entries do not fit a cache of {}", {length, capacity});
  if (call.has_input(2)) RequireShape(b, call.input(2), {cache.dim(0)}, "the write indices");
  const bool wraps = Choice(call, "mode", {"linear", "circular"}) == "circular";
  return b.Scatter(cache, update.shape(), {}, [&](const Indices& i, const Indices&, Store& store) {
    const Expr start = call.has_input(2) ? DataIndex(call.input(2)({i[0]})) : 0;
    const Expr position = wraps ? (start % capacity + i[axis]) % capacity : start + i[axis];
    if (!wraps) {
      store.mask =
          Check(InRange(start, capacity - length + 1), start, "the write index {} is out of range");
    }
    store.indices = Replace(i, axis, position);
    store.value = update(i);
  });
}

Value ReverseSequence(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireRankAtLeast(x, 2, "the input");
  const int batch_axis = NormalizeAxis(call.Get<int64_t>("batch_axis", 1), 2);
  const int time_axis = NormalizeAxis(call.Get<int64_t>("time_axis", 0), 2);
  if (batch_axis == time_axis) Fail("the batch and time axes are the same");
  RequireShape(b, call.input(1), {x.dim(batch_axis)}, "the sequence lengths");
  return b.Map(x.shape(), [&](const Indices& i) {
    const Expr length = DataIndex(call.input(1)({i[batch_axis]}));
    const Expr& time = i[time_axis];
    return x(Replace(i, time_axis, Select(time < length, length - 1 - time, time)),
             Check(InRange(length, x.dim(time_axis) + 1), length,
                   "the sequence length {} is out of range"));
  });
}

}  // namespace

Registry ScatterOperators() {
  return {
      {"ReverseSequence", Define({"batch_axis", "time_axis"}, ReverseSequence)},
      {"Scatter", Define({"axis"}, ScatterElements)},
      {"ScatterElements", Define({"axis", "reduction"}, ScatterElements)},
      {"ScatterND", Define({"reduction"}, ScatterNd)},
      {"TensorScatter", Define({"axis", "mode"}, TensorScatter)},
  };
}

}  // namespace weft::ops
