#include "passes/use_winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

using Line = std::vector<Expr>;
using Square = std::vector<Line>;

// F(outputs, 3): the three one-dimensional transforms.
struct Algorithm {
  int outputs;
  Line (*input)(const Line&);
  Line (*filter)(const Line&);
  Line (*output)(const Line&);

  int inputs() const { return outputs + 2; }
};

// From the points 0, 1, -1 and infinity.
constexpr Algorithm kTwoOutputs = {
    2, [](const Line& d) { return Line{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; },
    [](const Line& g) {
      return Line{g[0], (g[0] + g[2] + g[1]) / 2, (g[0] + g[2] - g[1]) / 2, g[2]};
    },
    [](const Line& m) { return Line{m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }};

// From the points 0, kA, -kA, kB, -kB and infinity, which round less than the usual 1 and 2.
// Opposite points share their even and odd parts.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kA2 = kA * kA;
constexpr double kB2 = kB * kB;
constexpr Algorithm kFourOutputs = {
    4,
    [](const Line& d) {
      const Expr even_a = d[4] - d[2] * kB2;
      const Expr odd_a = d[3] - d[1] * kB2;
      const Expr even_b = d[4] - d[2] * kA2;
      const Expr odd_b = d[3] - d[1] * kA2;
      return Line{even_a - (d[2] - d[0] * kB2) * kA2,
                  even_a + odd_a * kA,
                  even_a - odd_a * kA,
                  even_b + odd_b * kB,
                  even_b - odd_b * kB,
                  d[5] - d[3] * kB2 - odd_a * kA2};
    },
    [](const Line& g) {
      const auto at = [&](double x, double other) {
        return (g[0] + g[2] * (x * x) + g[1] * x) / (2 * x * x * (x * x - other * other));
      };
      return Line{g[0] / (kA2 * kB2), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), g[2]};
    },
    [](const Line& m) {
      const Expr even_a = m[1] + m[2];
      const Expr odd_a = (m[1] - m[2]) * kA;
      const Expr even_b = m[3] + m[4];
      const Expr odd_b = (m[3] - m[4]) * kB;
      return Line{m[0] + even_a + even_b, odd_a + odd_b, even_a * kA2 + even_b * kB2,
                  m[5] + odd_a * kA2 + odd_b * kB2};
    }};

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

std::optional<Convolution> Match(const Stage& stage) {
  const auto product = AsContraction(stage);
  if (!product || product->left.type() != DType::kF32 || !product->batch.empty() ||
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

// Compares times in units of one multiply-add, for one image, whose weights come from memory.
const Algorithm* Choose(const Convolution& match, const TargetCosts& costs) {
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
  const Algorithm* best = nullptr;
  double best_time = 0.85 * time(9, 1);
  for (const Algorithm* algorithm : {&kTwoOutputs, &kFourOutputs}) {
    const double candidate = time(algorithm->inputs() * algorithm->inputs(), algorithm->outputs);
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
    const Value products(Type{DType::kF32, Extents(product)});
    Stage multiply = stage_;
    multiply.axes = WithoutConstants(product);
    multiply.inner_axes = {match_.channel};
    multiply.accumulators[0].element =
        inputs.stores[0].buffer(Join(Join({point}, tiles_), {match_.channel})) *
        filters.stores[0].buffer({point, match_.channel, column_});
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
    const Value buffer(Type{DType::kF32, Join({square.size() * square.size()}, Extents(axes))});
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
        std::ranges::move(Epilogue(y, x, sums[y][x]), std::back_inserter(outputs.stores));
        total = total.defined() ? total + sums[y][x] : sums[y][x];
      }
    }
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
      const auto match = stage != nullptr ? Match(*stage) : std::nullopt;
      const Algorithm* algorithm = match ? Choose(*match, context.costs) : nullptr;
      if (algorithm == nullptr) {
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
