#include "ir/lowering.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/axes.h"

namespace weft {
namespace {

constexpr int64_t kMostUnrolledSteps = 9;

Substitution Bind(const Tuple& vars, const Tuple& values) {
  Substitution substitution;
  for (size_t i = 0; i < vars.size(); ++i) substitution.emplace_back(vars[i], values[i]);
  return substitution;
}

}  // namespace

Stage Normalize(Stage stage) {
  if (stage.primitive == Primitive::kSerial) return stage;
  if (IsReduction(stage) &&
      Product(Extents(stage.inner_axes)).AsInt().value_or(kMostUnrolledSteps + 1) <=
          kMostUnrolledSteps) {
    const Tuple state = Accumulate(stage, Members(stage, &Accumulator::identity), stage.inner_axes,
                                   [](const Expr& x) { return x; });
    stage = {.axes = stage.axes, .stores = StoresWith(stage, state)};
  }
  FlattenAccesses(stage);
  SplitAxes(stage);
  // Stores run along the last axis, if any can.
  const auto contiguous = std::ranges::find_if(stage.axes, [&](const Expr& axis) {
    return !stage.stores.empty() && StrideOf(stage.stores[0].indices[0], axis) == Expr(1);
  });
  if (contiguous != stage.axes.end()) std::rotate(contiguous, contiguous + 1, stage.axes.end());
  MergeAxes(stage);
  return stage;
}

bool IsReduction(const Stage& stage) {
  return stage.primitive == Primitive::kReduce || stage.primitive == Primitive::kContract;
}

Tuple Members(const Stage& stage, Expr Accumulator::* field, const ExprMapper& map) {
  Tuple tuple;
  for (const Accumulator& member : stage.accumulators) {
    tuple.push_back(map ? map(member.*field) : member.*field);
  }
  return tuple;
}

Tuple Combine(const Stage& stage, const Tuple& state, const Tuple& incoming) {
  Substitution operands = Bind(Members(stage, &Accumulator::state), state);
  std::ranges::copy(Bind(Members(stage, &Accumulator::incoming), incoming),
                    std::back_inserter(operands));
  return Members(stage, &Accumulator::combine, Substituter(operands));
}

Tuple Accumulate(const Stage& stage, Tuple state, const std::vector<Expr>& axes,
                 const ExprMapper& place) {
  for (int64_t step = 0; step < Estimate(Product(Extents(axes))); ++step) {
    const ExprMapper here = Substituter(AsDigitsOf(axes, step));
    state = Combine(stage, state, Members(stage, &Accumulator::element, [&](const Expr& x) {
                      return place(here(x));
                    }));
  }
  return state;
}

Tuple MergeLanes(const Stage& stage, Tuple state) {
  for (int distance = state[0].lanes() / 2; distance > 0; distance /= 2) {
    Tuple other = state;
    for (Expr& member : other) member = Shuffle(member, distance);
    state = Combine(stage, state, other);
  }
  for (Expr& member : state) member = FirstLane(member);
  return state;
}

Tuple Registers(const Stage& stage, size_t copy, int lanes) {
  return Members(stage, &Accumulator::state, [&](const Expr& state) {
    return Local(absl::StrCat(state.name(), "_", copy), state.type(), lanes);
  });
}

std::vector<Store> StoresWith(const Stage& stage, const Tuple& state) {
  std::vector<Store> stores = stage.stores;
  const ExprMapper bind = Substituter(Bind(Members(stage, &Accumulator::state), state));
  for (Store& store : stores) MapExprs(store, bind);
  return stores;
}

int64_t Contiguity(const Stage& stage, const Expr& axis) {
  int64_t score = 0;
  for (const Expr& load : Collect(Members(stage, &Accumulator::element), ExprKind::kLoad)) {
    const auto stride = StrideOf(FlatOffset(load), axis);
    if (stride != Expr(0)) score += stride == Expr(1) ? 1 : -2;
  }
  return score;
}

Slice::Slice(const Expr& axis, const Expr& position, Expr mask)
    : mask_(std::move(mask)),
      place_(Substituter({{axis, position}})),
      // Some lane is always in range, so what all lanes share needs no mask.
      guard_(BottomUp([mask = mask_](const Expr& x) {
        if (x.lanes() == 1) return x;
        if (x.is(ExprKind::kLoad)) return x.buffer()(x.indices(), x.mask() & mask);
        return x.is(ExprKind::kCheck) ? Check(x.operand(0) | !mask, x.operand(1), x.name()) : x;
      })) {}

Store Slice::operator()(Store store) const {
  MapExprs(store, [&](const Expr& x) { return (*this)(x); });
  store.mask = store.mask & mask_;
  return store;
}

Block Nest(std::span<const Expr> axes, Block body) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    Stmt loop = For(*axis, std::move(body));
    body = {};
    body.push_back(std::move(loop));
  }
  return body;
}

Stmt AssignDigits(const std::vector<Expr>& axes, const Expr& number) {
  const std::vector<Expr> varying = WithoutConstants(axes);
  return AssignAll(varying, Unflatten(Extents(varying), number));
}

}  // namespace weft
