#include "ops/sorting.h"

#include <vector>

#include "ir/stmt.h"
#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/sort_list.h"

namespace weft::ops {
namespace {

// The operands of TopK.
struct Selection {
  Selection(Builder& b, const OperatorCall& call)
      : x(call.input(0)),
        axis(NormalizeAxis(call.Get<int64_t>("axis", -1), x.rank())),
        n(x.dim(axis)),
        k(ReadSize(b, call.input(1), "k")),
        largest(Flag(call, "largest", true)) {
    b.Require(k <= n, "cannot take {} of {} elements", {k, n});
  }

  // The best elements have the lowest.
  Expr Key(const Indices& row, const Expr& position) const {
    const Expr ascending = SortKey(x(Insert(row, axis, position)));
    return largest ? !ascending : ascending;
  }

  Value x;
  int axis;
  Expr n;
  Expr k;
  bool largest;
};

// Collects the elements that beat the k-th best so far. Whenever the list fills, it is sorted and
// cut back to k, which takes O(n log k) at worst, and little more than one scan on random data.
Values TopK(Builder& b, const OperatorCall& call) {
  constexpr int kRun = 16;  // So many elements are dismissed at once, if none can matter.
  const Selection selection(b, call);
  const auto& [x, axis, n, k, largest] = selection;
  const Expr capacity = Min(2 * k, n);
  const Shape shape = Replace(x.shape(), axis, k);
  return b.Serial(
      Remove(x.shape(), axis), {{x.dtype(), shape}, {DType::kI64, shape}},
      SortList::Temporaries(x.dtype(), capacity),
      [&](const Indices& row, const Values& outputs, const Values& temporaries) {
        const SortList list(temporaries);
        const Expr next = Counter("next");
        const Expr threshold = Local("threshold", KeyType(x.dtype()));
        const Expr key = selection.Key(row, next);
        const Expr has_room = (next < n) & (list.size() < capacity);
        Block fill = list.Push(key, next);
        fill.push_back(Assign(next, next + 1));
        Block round = list.Sort();
        const Expr stop = Counter("stop");
        const Expr bar = Local("bar", ComputeType(x.dtype()));
        const Expr skips = Local("skips", DType::kBool);
        Expr all_lose = true;
        for (int lane = 0; lane < kRun; ++lane) {
          const Expr element = Widen(x(Insert(row, axis, next + lane)));
          all_lose = all_lose & (largest ? element <= bar : element >= bar);
        }
        const Stmt collect =
            While(has_room & (next < stop),
                  {If(key < threshold, list.Push(key, next)), Assign(next, next + 1)});
        Append(round,
               {AssignAll({list.size(), threshold, bar},
                          {k, list.key(k - 1), Widen(x(Insert(row, axis, list.position(k - 1))))}),
                While(has_room, {AssignAll({stop, skips}, {next + kRun, false}),
                                 If(stop <= n, {Assign(skips, all_lose)}),
                                 If(skips, {Assign(next, stop)}, {collect})})});
        const Expr j = Axis("j", k);
        const Indices place = Insert(row, axis, j);
        const Stmt write = WriteAll({{outputs[0], place, x(Insert(row, axis, list.position(j)))},
                                     {outputs[1], place, Cast(DType::kI64, list.position(j))}});
        Block select = {list.Clear(), Assign(next, 0), While(has_room, fill),
                        While(next < n, round)};
        Append(select, list.Sort());
        select.push_back(For(j, {write}));
        return Block{If(k > 0, select)};
      });
}

// Merges each `fan` neighbouring runs of keys[rows..., run, rank] and their positions, and keeps
// the first `k` of each. Every element finds its own place, by a binary search of each other run.
// Only the last run is ever padded, and stays last among equals.
Values MergeRuns(Builder& b, const Values& lists, const Expr& fan, const Expr& k) {
  const Value& keys = lists[0];
  const Shape rows = Before(keys.shape(), -2);
  const Expr& runs = keys.dim(-2);
  const Expr& length = keys.dim(-1);
  const Expr groups = b.AsDimension(CeilDiv(runs, fan));
  const Expr kept = b.AsDimension(Min(fan * length, k));
  const Shape shape = Join({rows, {groups, kept}});
  return b.Serial(
      Join({rows, {groups, fan, length}}), {{keys.dtype(), shape}, {DType::kI64, shape}}, {},
      [&](const Indices& i, const Values& outputs, const Values&) {
        const Indices row = Before(i, -3);
        const Indices within = From(i, -3);
        const Expr first_run = within[0] * fan;
        const Indices own = Join({row, {first_run + within[1], within[2]}});
        const Expr is_real = first_run + within[1] < runs;
        const Expr key = Local("key", keys.dtype());
        const Expr place = Counter("place");
        const Expr low = Counter("low");
        const Expr high = Counter("high");
        const Expr other = Axis("other", Min(fan, runs - first_run));
        const Expr middle = (low + high) / 2;
        const Expr rival = keys(Join({row, {first_run + other, middle}}));
        const Expr precedes = (rival < key) | (Eq(rival, key) & (other < within[1]));
        const Block count = {
            AssignAll({low, high}, {0, Select(Eq(other, within[1]), 0, length)}),
            While(low < high, {AssignAll({low, high}, {Select(precedes, middle + 1, low),
                                                       Select(precedes, high, middle)})}),
            Assign(place, place + low)};
        const Indices target = Join({row, {within[0], place}});
        return Block{
            AssignAll({key, place}, {When(is_real, keys(own), Expr(Scalar::Highest(key.type()))),
                                     Select(is_real, 0, within[1] * length) + within[2]}),
            If(is_real, {For(other, count)}),
            If(place < kept, {WriteAll({{outputs[0], target, key},
                                        {outputs[1], target, lists[1](own, is_real)}})})};
      });
}

// TopK with a thread for each element, in O(n log k) work and a few rounds.
Values TopKByMerging(Builder& b, const OperatorCall& call) {
  constexpr int kFan = 16;
  constexpr int kMostRounds = 5;
  const Selection selection(b, call);
  const auto& [x, axis, n, k, largest] = selection;
  const Shape singles = Join({Remove(x.shape(), axis), {n, 1}});
  const auto position_of = [](const Indices& i) { return From(i, -2)[0]; };
  Values lists = {
      b.Map(singles,
            [&](const Indices& i) { return selection.Key(Before(i, -2), position_of(i)); }),
      b.Map(singles, [&](const Indices& i) { return Cast(DType::kI64, position_of(i)); })};
  for (int round = 1; round <= kMostRounds && !Proves(lists[0].dim(-2) <= 1); ++round) {
    const Expr runs = Max(lists[0].dim(-2), 1);
    lists = MergeRuns(b, lists, round < kMostRounds ? Min(runs, kFan) : runs, k);
  }
  const Value positions = b.Map(Replace(x.shape(), axis, k), [&](const Indices& i) {
    return lists[1](Join({Remove(i, axis), {0, i[axis]}}));
  });
  return {b.Map(positions.shape(),
                [&](const Indices& i) { return x(Replace(i, axis, AsIndex(positions(i)))); }),
          positions};
}

// The order of the slices of x[outer, slice, inner]. Stable sorts by each of their elements, from
// the last to the first, make it lexicographic.
Value SortSlices(Builder& b, const Value& x) {
  const Expr& n = x.dim(1);
  return b.Serial(
      {}, {{DType::kI64, {n}}}, SortList::Temporaries(x.dtype(), n),
      [&](const Indices&, const Values& outputs, const Values& temporaries) {
        const SortList list(temporaries);
        const Expr j = Axis("j", n);
        const Expr outer = Axis("outer", x.dim(0));
        const Expr inner = Axis("inner", x.dim(2));
        const Expr element = x({x.dim(0) - 1 - outer, list.position(j), x.dim(2) - 1 - inner});
        Block pass = {For(j, {list.Set(j, SortKey(element), list.position(j))})};
        Append(pass, list.Sort());
        return Block{list.Clear(), For(j, list.Push(Constant(KeyType(x.dtype()), 0), j)),
                     For(outer, {For(inner, pass)}),
                     For(j, {Write(outputs[0], {j}, Cast(DType::kI64, list.position(j)))})};
      })[0];
}

// The permutation that undoes `order`, with value(j) in place of each j.
Value Unsort(Builder& b, const Value& order, const std::function<Expr(const Expr&)>& value) {
  return b.Scatter(order, order.shape(), {}, [&](const Indices& j, const Indices&, Store& store) {
    store.indices = {AsIndex(order(j))};
    store.value = value(j[0]);
  });
}

Values Unique(Builder& b, const OperatorCall& call) {
  const Value x =
      call.has("axis") ? call.input(0) : Reshaped(b, call.input(0), {call.input(0).size()});
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", 0), x.rank());
  const Value slices = Reshaped(b, x, AroundAxis(b, x.shape(), axis));
  const Expr& n = x.dim(axis);
  const Value order = SortSlices(b, slices);
  const Value differs = b.Reduce({n}, {slices.dim(0), slices.dim(2)}, ExprKind::kOr,
                                 [&](const Indices& j, const Indices& r) {
                                   const auto key = [&](const Expr& at) {
                                     return SortKey(slices({r[0], AsIndex(order({at})), r[1]}));
                                   };
                                   return Ne(key(j[0]), key(Max(j[0] - 1, 0)));
                                 });
  const Value starts =
      b.Call("NonZero", {b.Map({n}, [&](const Indices& j) { return differs(j) | Eq(j[0], 0); })});
  const Value runs = b.Scan({n}, 0, ExprKind::kAdd,
                            [&](const Indices& j) { return Cast(DType::kI64, differs(j)); });
  const Expr& count = starts.dim(1);
  Value firsts =
      b.Map({count}, [&](const Indices& i) { return order({AsIndex(starts({0, i[0]}))}); });
  Value inverse = Unsort(b, order, [&](const Expr& j) { return runs({j}); });
  Value counts = b.Map({count}, [&](const Indices& i) {
    return When(i[0] + 1 < count, starts({0, i[0] + 1}), Cast(DType::kI64, n)) - starts({0, i[0]});
  });
  if (!Flag(call, "sorted", true)) {
    const Value by_appearance = SortSlices(b, Reshaped(b, firsts, {1, count, 1}));
    firsts = b.Call("Gather", {firsts, by_appearance});
    counts = b.Call("Gather", {counts, by_appearance});
    inverse =
        b.Call("Gather", {Unsort(b, by_appearance, [](const Expr& j) { return j; }), inverse});
  }
  return {b.Call("Gather", {x, firsts}, {{"axis", int64_t{axis}}}), firsts, inverse, counts};
}

}  // namespace

Registry SortingOperators() {
  return {
      {"TopK", {{"axis", "largest", "sorted"}, TopK}},
      {"weft.TopKByMerging", {{"axis", "largest", "sorted"}, TopKByMerging}},
      {"Unique", {{"axis", "sorted"}, Unique}},
  };
}

}  // namespace weft::ops
