#include "ops/recurrence.h"

#include <utility>

#include "ir/kernel.h"
#include "ops/control_flow.h"

namespace weft::ops {
namespace {

// Weights up to this number stay in one core's cache from step to step. With more, it pays to
// share each step among the cores.
constexpr int64_t kMostWeightsInOneKernel = 1 << 19;
// Enough rows to hide the time that the weights take to arrive from that cache.
constexpr int64_t kTileRows = 4;

Field FieldOf(const Value& value) {
  return [value](const Indices& i) { return value(i); };
}

// A loop whose trips launch a few kernels each.
class LoopBuilder : public StepBuilder {
 public:
  LoopBuilder(Builder& b, const Recurrence& recurrence) : b_(b), recurrence_(recurrence) {}

  Values Build() {
    const Shape& shape = recurrence_.shape;
    Values results = Repeat(b_, {.limit = recurrence_.steps, .state = Store(recurrence_.initial)},
                            [&](const Expr& trip, const Values& now) {
                              std::vector<Field> state;
                              for (const Value& value : now) state.push_back(FieldOf(value));
                              const Values next = Store(recurrence_.cell(*this, trip, state));
                              return Trip{.state = next, .rows = {next[0]}};
                            });
    const Value by_trip = results.back();
    results.back() = b_.Map(Insert(shape, 0, recurrence_.steps), [&](const Indices& i) {
      return by_trip(Replace(i, 0, recurrence_.time(i[1], i[0])));
    });
    return results;
  }

  Field Multiply(const Field& x, const Field& weights, const Expr& columns) override {
    const Shape& shape = recurrence_.shape;
    const Value left = b_.Map(shape, x);
    return FieldOf(b_.Contract(
        Replace(shape, 2, columns), {shape[2]},
        [&](const Indices& i, const Indices& r) { return left({i[0], i[1], r[0]}); },
        [&](const Indices& i, const Indices& r) { return weights({i[0], i[2], r[0]}); }));
  }

 private:
  Values Store(const std::vector<Field>& fields) {
    Values values;
    for (const Field& field : fields) values.push_back(b_.Map(recurrence_.shape, field));
    return values;
  }

  Builder& b_;
  const Recurrence& recurrence_;
};

// One kernel, whose tiles each take a few rows of one lane through all the steps.
class KernelBuilder : public StepBuilder {
 public:
  KernelBuilder(Builder& b, const Recurrence& recurrence)
      : b_(b),
        recurrence_(recurrence),
        units_(recurrence.shape[2]),
        lane_(Axis("lane_of_tile", recurrence.shape[0])),
        block_(Axis("rows_of_tile", CeilDiv(recurrence.shape[1], kTileRows))),
        row_(Axis("row", Min(recurrence.shape[1] - block_ * kTileRows, kTileRows))),
        unit_(Axis("unit", units_)),
        step_(Axis("time_step", recurrence.steps)),
        kernel_{.tiled = true, .tile_axes = WithoutConstants({lane_, block_}), .step = step_} {}

  Values Build() {
    const Indices here = Global(unit_);
    Stage start = Map();
    std::vector<Field> state;
    for (const Field& initial : recurrence_.initial) {
      const Value buffer = NewScratch(initial(here).type(), units_);
      start.stores.push_back({buffer, {row_, unit_}, initial(here), Eq(step_, 0)});
      state.push_back(Read(buffer));
    }
    kernel_.stages.push_back(start);

    const std::vector<Field> next = recurrence_.cell(*this, step_, state);
    Stage advance = Map();
    Values last;
    for (size_t k = 0; k < next.size(); ++k) {
      const Expr value = next[k](here);
      last.emplace_back(Type{value.type(), recurrence_.shape});
      advance.stores.push_back({start.stores[k].buffer, {row_, unit_}, value});
      advance.stores.push_back({last[k], here, value, Eq(step_, recurrence_.steps - 1)});
    }
    const Value all(Type{last[0].dtype(), Insert(recurrence_.shape, 0, recurrence_.steps)});
    advance.stores.push_back({all, Insert(here, 0, recurrence_.time(lane_, step_)), next[0](here)});
    kernel_.stages.push_back(std::move(advance));
    b_.Append(KernelNode(std::move(kernel_), {}));

    Values results;
    for (size_t k = 0; k < next.size(); ++k) {
      results.push_back(b_.Map(recurrence_.shape, [&](const Indices& i) {
        return When(recurrence_.steps > 0, last[k](i), recurrence_.initial[k](i));
      }));
    }
    results.push_back(all);
    return results;
  }

  Field Multiply(const Field& x, const Field& weights, const Expr& columns) override {
    const Expr k = Axis("term", units_);
    Expr left = x(Global(k));
    if (!left.is(ExprKind::kLoad)) {
      const Value buffer = NewScratch(left.type(), units_);
      kernel_.stages.emplace_back(Map()).stores = {{buffer, {row_, unit_}, x(Global(unit_))}};
      left = buffer({row_, k});
    }
    const DType type = left.type();
    const Value product = NewScratch(type, columns);
    const Expr column = Axis("product_column", columns);
    const Expr sum = Local("sum", type);
    const Expr incoming = Local("incoming", type);
    kernel_.stages.push_back(
        {.primitive = Primitive::kContract,
         .axes = WithoutConstants({row_, column}),
         .inner_axes = WithoutConstants({k}),
         .accumulators = {{sum, incoming, Constant(type, 0), left * weights({lane_, column, k}),
                           sum + incoming}},
         .stores = {{product, {row_, column}, sum}}});
    return Read(product);
  }

 private:
  Indices Global(const Expr& unit) const { return {lane_, block_ * kTileRows + row_, unit}; }

  Stage Map() const { return {.axes = WithoutConstants({row_, unit_})}; }

  Value NewScratch(DType type, const Expr& width) {
    return kernel_.scratch.emplace_back(Type{type, {kTileRows, width}});
  }

  Field Read(const Value& scratch) const {
    return [scratch, row = row_](const Indices& i) { return scratch({row, i[2]}); };
  }

  Builder& b_;
  const Recurrence& recurrence_;
  const Expr units_;
  const Expr lane_;
  const Expr block_;
  const Expr row_;
  const Expr unit_;
  const Expr step_;
  Kernel kernel_;
};

}  // namespace

Values Recur(Builder& b, const Recurrence& recurrence) {
  const bool fits = Proves(recurrence.weights_per_lane <= kMostWeightsInOneKernel);
  if (!fits || recurrence.steps.AsInt() == 1) return LoopBuilder(b, recurrence).Build();
  return KernelBuilder(b, recurrence).Build();
}

}  // namespace weft::ops
