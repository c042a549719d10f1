#include "passes/use_winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"
#include "passes/winograd_algorithms.h"

namespace weft {
namespace {

using winograd::Algorithm;
using winograd::Line;
using Square = std::vector<Line>;

// Applies `transform` along both axes of a square of `size`.
Square Transform(Line (*transform)(const Line&), int size,
                 const std::function<Expr(int, int)>& element) {
  Square columns;
  for (int x = 0; x < size; ++x) {
    Line column;
    for (int y = 0; y < size; ++y) column.push_back(element(y, x));
    columns.push_back(transform(column));
  }
  Square rows;
  for (size_t y = 0; y < columns[0].size(); ++y) {
    Line row;
    for (const Line& column : columns) row.push_back(column[y]);
    rows.push_back(transform(row));
  }
  return rows;
}

// A Contract that reads left[.., y + dy, x + dx, ..] for dy and dx below 3.
struct Convolution {
  Contraction product;
  std::array<Expr, 2> position;
  std::array<Expr, 2> tap;
  Expr channel;
  std::vector<Expr> images;  // The other row axes.
};

std::optional<Convolution> Match(const Stage& stage, const TargetCosts& costs) {
  auto product = AsContraction(stage);
  const bool has_pairs = product && DotLength(*product, costs) == 2;
  if (has_pairs) {
    for (Expr* factor : {&product->left, &product->right}) *factor = Expr(factor->operand(0));
  }
  if (!product || (product->left.type() != DType::kF32 && !has_pairs) || !product->batch.empty() ||
      product->columns.size() != 1 || stage.inner_axes.size() != 3 ||
      AsStridedLoad(product->left, stage) != product->left || !ReadsOnlyConstants(product->right)) {
    return std::nullopt;
  }
  Convolution match{.product = *product, .images = product->rows};
  std::vector<Expr> inner = stage.inner_axes;
  const Indices indices = product->left.indices();
  size_t found = 0;
  for (const Expr& index : indices) {
    const auto tap = std::ranges::find_if(inner, [&](const Expr& axis) {
      return axis.extent().AsInt() == 3 && std::ranges::count(match.images, index - axis) > 0;
    });
    if (tap == inner.end() || found == 2) continue;
    match.tap[found] = *tap;
    match.position[found] = index - *tap;
    for (const Expr& axis : {match.tap[found], match.position[found]}) {
      if (std::ranges::count_if(indices, [&](const Expr& x) { return Contains(x, axis); }) > 1) {
        return std::nullopt;
      }
    }
    std::erase(match.images, match.position[found++]);
    inner.erase(tap);
  }
  if (found < 2) return std::nullopt;
  match.channel = inner[0];
  return match;
}

// The range of an integer, by the stores that made what it loads.
Bounds RangeOf(const Expr& x, Region& region, const Dataflow& flow) {
  const auto of = [&](const Expr& part) { return RangeOf(part, region, flow); };
  const auto either = [](Bounds a, Bounds b) {
    return Bounds{std::min(a.lower, b.lower), std::max(a.upper, b.upper)};
  };
  const Bounds known = x.bounds();
  if (!IsInteger(x.type()) || BitWidth(x.type()) <= 8 || BitWidth(x.type()) > 32) return known;
  Bounds range = known;
  if (x.is(ExprKind::kCast)) {
    range = of(x.operand(0));
  } else if (x.is(ExprKind::kSub)) {
    const Bounds a = of(x.operand(0));
    const Bounds b = of(x.operand(1));
    range = {a.lower - b.upper, a.upper - b.lower};
  } else if (x.is(ExprKind::kSelect)) {
    range = either(of(x.operand(1)), of(x.operand(2)));
  } else if (x.is(ExprKind::kLoad) && flow.producer(x.buffer()) >= 0) {
    if (const Stage* stage = SoleStage(region.nodes[flow.producer(x.buffer())])) {
      range = {0, 0};
      for (const Store& store : stage->stores) {
        if (store.buffer == x.buffer()) range = either(range, of(store.value));
      }
    }
  }
  return range.lower >= known.lower && range.upper <= known.upper ? range : known;  // Or it wraps.
}

std::vector<Algorithm> Candidates(const Convolution& match, Region& region, const Dataflow& flow) {
  if (match.product.right.type() == DType::kF32) return winograd::ForFloats();
  Expr right = match.product.right;
  if (right.is(ExprKind::kCast)) right = Expr(right.operand(0));
  const Tensor* weights = right.is(ExprKind::kLoad) ? right.buffer().constant() : nullptr;
  const Expr& column = match.product.columns[0];
  const int64_t columns = Estimate(column.extent());
  // Each filter must be a row of the tensor, and read each of its weights once.
  if (weights == nullptr || weights->size() == 0 || !IsInteger(right.type()) ||
      BitWidth(right.type()) > 32 ||
      right.indices() != Indices{column, match.channel, match.tap[0], match.tap[1]}) {
    return {};
  }
  int64_t largest = 0;
  int64_t heaviest = 0;
  const int64_t length = weights->size() / weights->shape()[0];
  for (int64_t filter = 0; filter < columns; ++filter) {
    int64_t total = 0;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t size = std::abs(weights->Get(filter * length + i).as_int());
      largest = std::max(largest, size);
      total += size;
    }
    heaviest = std::max(heaviest, total);
  }
  const Bounds range = RangeOf(match.product.left, region, flow);
  const int64_t input = std::max(-range.lower, range.upper);
  return winograd::ForIntegers(input, largest, input * heaviest);
}

// Compares times in units of one multiply-add, for one image, whose weights come from memory.
std::optional<Algorithm> Choose(const Convolution& match, const std::vector<Algorithm>& candidates,
                                const TargetCosts& costs) {
  const auto estimate = [](const Expr& axis) {
    return static_cast<double>(Estimate(axis.extent()));
  };
  const double in = estimate(match.channel);
  const double out = estimate(match.product.columns[0]);
  const auto images = static_cast<double>(Estimate(Product(Extents(match.images)), 1));
  const double weight_cost = costs.vector_bytes / 3.0;
  constexpr double kTransformCost = 24;
  const auto time = [&](double points, int outputs) {
    const double tiles = images * std::ceil(estimate(match.position[0]) / outputs) *
                         std::ceil(estimate(match.position[1]) / outputs);
    const double transforms = outputs == 1 ? 0 : tiles * (in + out) * kTransformCost;
    return points * (in * out * std::hypot(tiles, weight_cost) + transforms);
  };
  std::optional<Algorithm> best;
  double best_time = 0.85 * time(9, 1);
  for (const Algorithm& algorithm : candidates) {
    const double candidate = time(algorithm.inputs() * algorithm.inputs(), algorithm.outputs);
    if (candidate < best_time) std::tie(best, best_time) = std::pair(algorithm, candidate);
  }
  return best;
}

class Rewriter {
 public:
  // `input` is the left operand, with any padding inlined.
  Rewriter(const Stage& stage, const Convolution& match, const Algorithm& algorithm, Expr input)
      : stage_(stage),
        match_(match),
        algorithm_(algorithm),
        input_(std::move(input)),
        column_(match.product.columns[0]),
        tiles_(match.images) {
    for (int d = 0; d < 2; ++d) {
      tiles_.push_back(Axis(d == 0 ? "tile_y" : "tile_x",
                            CeilDiv(match.position[d].extent(), algorithm.outputs)));
    }
  }

  std::vector<Kernel> Kernels() const {
    const int size = algorithm_.inputs();
    const Expr point = Axis("point", size * size);
    Stage filters = Spread(Transform(algorithm_.filter, 3,
                                     [&](int y, int x) {
                                       return Substitute(match_.product.right,
                                                         {{match_.tap[0], y}, {match_.tap[1], x}});
                                     }),
                           {match_.channel, column_});
    Stage inputs = Spread(
        Transform(algorithm_.input, size,
                  [&](int y, int x) {
                    Substitution position = At(y, x);
                    position.insert(position.end(), {{match_.tap[0], 0}, {match_.tap[1], 0}});
                    return When(IsInside(y, x, 2), Substitute(input_, position), 0);
                  }),
        Join(tiles_, {match_.channel}));
    const Indices product = Join(Join({point}, tiles_), {column_});
    const DType type = stage_.accumulators[0].state.type();
    const Value products(Type{type, Extents(product)});
    Stage multiply = stage_;
    multiply.axes = WithoutConstants(product);
    multiply.inner_axes = {match_.channel};
    multiply.accumulators[0].element =
        Cast(type, inputs.stores[0].buffer(Join(Join({point}, tiles_), {match_.channel}))) *
        Cast(type, filters.stores[0].buffer({point, match_.channel, column_}));
    multiply.stores = {{products, product, stage_.accumulators[0].state}};
    return {{.stages = {std::move(filters)}},
            {.stages = {std::move(inputs)}},
            {.stages = {std::move(multiply)}},
            Finish(products)};
  }

 private:
  static Indices Join(Indices first, const Indices& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  // A Map over `axes` that stores the entries of `square` along a new first dimension.
  static Stage Spread(const Square& square, const Indices& axes) {
    const Value buffer(
        Type{square[0][0].type(), Join({square.size() * square.size()}, Extents(axes))});
    Stage stage{.axes = WithoutConstants(axes)};
    for (const Line& row : square) {
      for (const Expr& entry : row)
        stage.stores.push_back({buffer, Join({stage.stores.size()}, axes), entry});
    }
    return stage;
  }

  Substitution At(const Expr& y, const Expr& x) const {
    return {{match_.position[0], tiles_[tiles_.size() - 2] * algorithm_.outputs + y},
            {match_.position[1], tiles_.back() * algorithm_.outputs + x}};
  }

  Expr IsInside(const Expr& y, const Expr& x, int margin) const {
    Expr inside = true;
    for (const auto& [axis, position] : At(y, x))
      inside = inside & (position < axis.extent() + margin);
    return inside;
  }

  // The original stores for one place in a tile.
  std::vector<Store> Epilogue(const Expr& y, const Expr& x, const Expr& sum) const {
    const Expr inside = IsInside(y, x, 0);
    const ExprMapper place = Substituter(At(y, x));
    const ExprMapper bind = Substituter({{stage_.accumulators[0].state, sum}});
    std::vector<Store> stores = stage_.stores;
    for (Store& store : stores) {
      MapExprs(store, [&](const Expr& part) { return bind(Guard(place(part), inside)); });
      store.mask = store.mask & inside;
    }
    return stores;
  }

  // The output transform also totals each tile, which is finite only if all of it is.
  Kernel Finish(const Value& products) const {
    const int size = algorithm_.inputs();
    const Indices axes = Join(tiles_, {column_});
    const Square sums = Transform(algorithm_.output, size, [&](int y, int x) {
      return products(Join({y * size + x}, axes));
    });

    Stage outputs{.axes = WithoutConstants(axes)};
    Expr total;
    for (int y = 0; y < algorithm_.outputs; ++y) {
      for (int x = 0; x < algorithm_.outputs; ++x) {
        std::ranges::move(Epilogue(y, x, algorithm_.DivideByMultiple(sums[y][x])),
                          std::back_inserter(outputs.stores));
        total = total.defined() ? total + sums[y][x] : sums[y][x];
      }
    }
    if (!IsFloat(total.type())) return {.stages = {std::move(outputs)}};
    const Value totals(Type{DType::kF32, Extents(axes)});
    outputs.stores.push_back({totals, axes, total});

    const Value tile_totals(Type{DType::kF32, Extents(tiles_)});
    Stage summary{.primitive = Primitive::kReduce,
                  .axes = WithoutConstants(tiles_),
                  .inner_axes = {column_},
                  .accumulators = stage_.accumulators,
                  .stores = {{tile_totals, tiles_, stage_.accumulators[0].state}}};
    summary.accumulators[0].element = totals(axes);
    Stage repair{.primitive = Primitive::kSerial,
                 .axes = summary.axes,
                 .body = {If(Ne(tile_totals(tiles_) * 0, 0), {Recompute()})}};
    return {.stages = {std::move(outputs), std::move(summary), std::move(repair)}};
  }

  Stmt Recompute() const {
    const Expr y = Axis("y", algorithm_.outputs);
    const Expr x = Axis("x", algorithm_.outputs);
    const Expr sum = Local("sum", DType::kF32);
    Stmt steps = Assign(sum, sum + Substitute(input_ * match_.product.right, At(y, x)));
    for (const Expr& axis : {match_.tap[1], match_.tap[0], match_.channel})
      steps = For(axis, {steps});
    const Stmt columns = For(column_, {Assign(sum, 0), steps, WriteAll(Epilogue(y, x, sum))});
    return For(y, {For(x, {If(IsInside(y, x, 0), {columns})})});
  }

  const Stage& stage_;
  const Convolution& match_;
  const Algorithm& algorithm_;
  const Expr input_;
  const Expr column_;
  Indices tiles_;  // The images, and then a tile's place in one.
};

// The input transform reads through masks anyway, so it needs no padded copy.
Expr WithoutPadding(const Expr& load, Region& region, const Dataflow& flow) {
  const int producer = flow.producer(load.buffer());
  const Stage* map = producer < 0 ? nullptr : SoleStage(region.nodes[producer]);
  const bool is_copy = map != nullptr && PlainStore(*map) != nullptr && LoadsOf(*map).size() == 1 &&
                       ArithmeticCost(ExprsOf(*map)) <= 2;
  return is_copy ? InlineLoad(*map, load) : load;
}

}  // namespace

void UseWinograd(Function& function, const PassContext& context) {
  if (context.exact_math || context.costs.tile_vectors == 0 || context.costs.gathers_operands)
    return;
  ForEachRegion(function.body, [&](Region& region) {
    const Dataflow flow(region);
    std::vector<Node> nodes;
    for (Node& node : region.nodes) {
      const Stage* stage = SoleStage(node);
      const auto match = stage != nullptr ? Match(*stage, context.costs) : std::nullopt;
      const auto algorithm =
          match ? Choose(*match, Candidates(*match, region, flow), context.costs) : std::nullopt;
      if (!algorithm) {
        nodes.push_back(node);
        continue;
      }
      const Rewriter rewriter(*stage, *match, *algorithm,
                              WithoutPadding(match->product.left, region, flow));
      for (Kernel& kernel : rewriter.Kernels())
        nodes.push_back(KernelNode(std::move(kernel), node.locations));
    }
    region.nodes = std::move(nodes);
  });
}

}  // namespace weft
