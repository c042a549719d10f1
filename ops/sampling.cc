#include "ops/sampling.h"

#include <string>
#include <vector>

#include "ir/stmt.h"
#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/interpolation.h"
#include "ops/window.h"

namespace weft::ops {
namespace {

// Folds `x` back and forth into [low, high].
Expr Reflect(const Expr& x, const Expr& low, const Expr& high) {
  const Expr period = Max(2 * (high - low), 1);
  const Expr distance = Abs(x - low);
  const Expr phase = distance - Floor(distance / period) * period;
  return low + Min(phase, period - phase);
}

// The neighbours, among `extent` elements, of a grid's coordinate in [-1, 1].
std::vector<Tap> GridTaps(const OperatorCall& call, const Expr& normalized, const Expr& extent) {
  const std::string mode =
      Choice(call, "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string padding = Choice(call, "padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = Flag(call, "align_corners");
  const Expr length = Cast(normalized.type(), extent);
  const Expr coordinate =
      aligned ? (normalized + 1) / 2 * (length - 1) : ((normalized + 1) * length - 1) / 2;
  std::vector<Tap> taps =
      mode == "nearest"
          ? std::vector<Tap>{{Apply(ExprKind::kRound, {coordinate}), 1}}
          : TapsAround(coordinate, mode.ends_with("linear") ? LinearFilter() : CubicFilter(-0.75));
  const double margin = aligned ? 0 : 0.5;
  for (Tap& tap : taps) {
    if (padding == "zeros") tap.is_read = IsInside(tap.position, extent);
    if (padding == "reflection") tap.position = Reflect(tap.position, -margin, length - 1 + margin);
  }
  return taps;
}

Value GridSample(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Value& grid = call.input(1);
  RequireRankAtLeast(x, 3, "the input");
  RequireRank(grid, x.rank(), "the grid");
  RequireFloat(grid, "the grid");
  const int rank = x.rank() - 2;
  b.RequireEqual(grid.dim(-1), rank, "the grid's last dimension and the number of spatial axes");
  const Expr batch = b.RequireEqual(x.dim(0), grid.dim(0), "the batch sizes");
  const bool copies = call.Get<std::string>("mode", "") == "nearest";
  const DType type = copies ? x.dtype() : MixingType(x.dtype());
  return b.Map(Join({{batch, x.dim(1)}, From(Before(grid.shape(), -1), 1)}), [&](const Indices& i) {
    std::vector<std::vector<Tap>> taps;
    for (int axis = 0; axis < rank; ++axis) {
      const Expr normalized = Widen(grid(Join({Remove(i, 1), {rank - 1 - axis}})));
      taps.push_back(GridTaps(call, normalized, x.dim(2 + axis)));
    }
    if (!copies) return FromMixture(x.dtype(), Interpolate(x, Before(i, 2), taps, type));
    Indices nearest = Before(i, 2);
    Expr is_read = x.size() > 0;
    for (int axis = 0; axis < rank; ++axis) {
      nearest.push_back(ClampToIndex(taps[axis][0].position, x.dim(2 + axis)));
      is_read = is_read & taps[axis][0].is_read;
    }
    return x(nearest, is_read);
  });
}

Value AffineGrid(Builder& b, const OperatorCall& call) {
  const Value& theta = call.input(0);
  RequireRank(theta, 3, "theta");
  RequireFloat(theta, "theta");
  const Shape size = ReadShape(b, call.input(1));
  if (size.size() != 4 && size.size() != 5)
    Fail("the size has ", size.size(), " elements, not 4 or 5");
  const int rank = static_cast<int>(size.size()) - 2;
  b.RequireEqual(theta.dim(1), rank, "the rows of theta and the number of spatial axes");
  b.RequireEqual(theta.dim(2), rank + 1, "the columns of theta and the number it needs");
  const Expr batch = b.RequireEqual(theta.dim(0), size[0], "the batch sizes");
  const DType type = ComputeType(theta.dtype());
  return b.Map(Join({{batch}, From(size, 2), {rank}}), [&](const Indices& i) {
    Expr sum = Widen(theta({i[0], i.back(), rank}));
    for (int column = 0; column < rank; ++column) {
      const Expr& position = i[rank - column];
      const Expr& extent = size[rank + 1 - column];
      const Expr normalized =
          Flag(call, "align_corners")
              ? 1 - Cast(type, 2 * (extent - 1 - position)) / Cast(type, Max(extent - 1, 1))
              : Cast(type, 2 * position + 1) / Cast(type, extent) - 1;
      sum = sum + Widen(theta({i[0], i.back(), column})) * normalized;
    }
    return Cast(theta.dtype(), sum);
  });
}

// Samples the input once for each tap of each window, then multiplies as a convolution does.
Value DeformConv(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Value& weights = call.input(1);
  const Value& offsets = call.input(2);
  const DType type = ComputeType(CommonType(call.inputs));
  RequireFloat(x, "the input");
  RequireRankAtLeast(x, 3, "the input");
  RequireRank(weights, x.rank(), "the weights");
  const Window window = SlidingWindow(b, call, From(x.shape(), 2), From(weights.shape(), 2));
  const int rank = window.rank();
  const int64_t groups = CountAttribute(call, "group", 1);
  const int64_t offset_groups = CountAttribute(call, "offset_group", 1);
  const Expr taps = Product(window.kernel);
  const Expr& channels = weights.dim(1);
  const Expr filters = Divided(b, weights.dim(0), groups, "the filters");
  const Expr sharing = Divided(b, x.dim(1), offset_groups, "the channels");
  b.RequireEqual(x.dim(1), channels * groups, "the channels of the input and the weights");
  RequireShape(b, offsets, Join({{x.dim(0), offset_groups * taps * rank}, window.output}),
               "the offsets");
  if (call.has_input(3)) RequireShape(b, call.input(3), {weights.dim(0)}, "the bias");
  if (call.has_input(4)) {
    RequireShape(b, call.input(4), Join({{x.dim(0), offset_groups * taps}, window.output}),
                 "the mask");
  }

  const Value samples =
      b.Map(Join({{x.dim(0), x.dim(1)}, window.kernel, window.output}), [&](const Indices& i) {
        const Indices k = Before(From(i, 2), rank);
        const Indices o = From(i, 2 + rank);
        const Expr tap = i[1] / sharing * taps + FlatOffset(window.kernel, k);
        const Indices position = window.Position(o, k);
        std::vector<std::vector<Tap>> neighbours;
        for (int axis = 0; axis < rank; ++axis) {
          const Expr offset = Widen(offsets(Join({{i[0], tap * rank + axis}, o})));
          neighbours.push_back(TapsAround(Cast(type, position[axis]) + offset, LinearFilter()));
          for (Tap& t : neighbours.back()) t.is_read = IsInside(t.position, window.input[axis]);
        }
        const Expr sample = Interpolate(x, Before(i, 2), neighbours, type);
        return call.has_input(4) ? sample * Widen(call.input(4)(Join({{i[0], tap}, o}))) : sample;
      });
  const Value sums = b.Contract(
      Join({{x.dim(0), weights.dim(0)}, window.output}), From(weights.shape(), 1),
      [&](const Indices& i, const Indices& r) {
        return samples(Join({{i[0], i[1] / filters * channels + r[0]}, From(r, 1), From(i, 2)}));
      },
      [&](const Indices& i, const Indices& r) { return Widen(weights(Insert(r, 0, i[1]))); });
  return b.Map(sums.shape(), [&](const Indices& i) {
    return Cast(x.dtype(), call.has_input(3) ? sums(i) + Widen(call.input(3)({i[1]})) : sums(i));
  });
}

// Computes each bin of each region and channel, by a program that leaves its result in `result`.
Value PoolRegions(Builder& b, const Value& x, const Expr& regions, const Shape& bins,
                  const std::function<Expr(const Expr& region)>& image_of,
                  const std::function<Block(const Indices& plane, const Expr& region,
                                            const Indices& bin, const Expr& result)>& program) {
  const Type type{x.dtype(), Join({{regions, x.dim(1)}, bins})};
  return b.Serial({regions, x.dim(1)}, {type}, {},
                  [&](const Indices& row, const Values& outputs, const Values&) {
                    const Expr image = Local("image", DType::kIndex);
                    const Expr result = Local("result", ComputeType(x.dtype()));
                    const Indices bin = {Axis("bin_y", bins[0]), Axis("bin_x", bins[1])};
                    Block pool = program({image, row[1]}, row[0], bin, result);
                    pool.push_back(Write(outputs[0], Join({row, bin}), Cast(x.dtype(), result)));
                    return Block{Assign(image, DataIndex(image_of(row[0]))),
                                 If(Check(InRange(image, x.dim(0)), image,
                                          "the batch index {} is out of range"),
                                    {For(bin[0], {For(bin[1], pool)})})};
                  })[0];
}

// The samples that RoiAlign takes along one axis.
struct RegionSamples {
  Value counts;     // [region]: how many there are in each bin.
  Value positions;  // [region, bin, sample, neighbour]
  Value weights;
};

RegionSamples SampleRegions(Builder& b, const OperatorCall& call, int axis, int64_t bins) {
  const Value& regions = call.input(1);
  const Expr extent = call.input(0).dim(2 + axis);
  const DType type = ComputeType(regions.dtype());
  const bool centred = Choice(call, "coordinate_transformation_mode",
                              {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto edge = [&](const Expr& region, int side) {
    return Widen(regions({region, 2 * side + 1 - axis})) * call.Get("spatial_scale", 1.0) -
           (centred ? 0.5 : 0);
  };
  const auto bin_size = [&](const Expr& region) {
    const Expr length = edge(region, 1) - edge(region, 0);
    return (centred ? length : Max(length, 1)) / bins;
  };
  const int64_t ratio =
      call.Get<int64_t>("sampling_ratio", 0) > 0 ? CountAttribute(call, "sampling_ratio", 1) : 0;
  RegionSamples samples;
  samples.counts = b.Map({regions.dim(0)}, [&](const Indices& i) {
    return Cast(DType::kI32, ratio > 0 ? Expr(ratio) : Max(Ceil(bin_size(i[0])), 0));
  });
  Expr most = ratio;
  if (ratio <= 0) {
    const Value largest =
        b.Reduce({}, {regions.dim(0)}, ExprKind::kMax,
                 [&](const Indices&, const Indices& r) { return samples.counts(r); });
    most = b.AsDimension(Max(ReadIndex(b, largest, "the number of samples"), 0));
  }
  const auto coordinate = [&](const Indices& i) {
    return edge(i[0], 0) + Cast(type, i[1]) * bin_size(i[0]) +
           (Cast(type, i[2]) + 0.5) * bin_size(i[0]) / Cast(type, samples.counts({i[0]}));
  };
  const auto taps = [&](const Indices& i) {
    return TapsAround(Clamp(coordinate(i), 0, Cast(type, extent - 1)), LinearFilter());
  };
  const Shape shape = {regions.dim(0), bins, most, 2};
  samples.positions = b.Map(shape, [&](const Indices& i) {
    return Cast(DType::kI32, ClampToIndex(taps(i)[0].position + Cast(type, i[3]), extent));
  });
  samples.weights = b.Map(shape, [&](const Indices& i) {
    const Expr outside = (coordinate(i) < -1) | (coordinate(i) > Cast(type, extent));
    return Select(outside, 0, Select(Eq(i[3], 0), taps(i)[0].weight, taps(i)[1].weight));
  });
  return samples;
}

void RequireRegions(Builder& b, const Value& x, const Value& regions, int64_t columns) {
  RequireRank(x, 4, "the input");
  RequireFloat(x, "the input");
  CommonType({x, regions});
  RequireRank(regions, 2, "the regions");
  RequireShape(b, regions, {regions.dim(0), columns}, "the regions");
  b.Require(Eq(regions.dim(0), 0) | (x.dim(2) * x.dim(3) > 0), "an empty image has no regions");
}

Value RoiAlign(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireRegions(b, x, call.input(1), 4);
  const Expr regions = call.input(1).dim(0);
  RequireShape(b, call.input(2), {regions}, "the batch indices");
  const bool averages = Choice(call, "mode", {"avg", "max"}) == "avg";
  const Ints bins = {CountAttribute(call, "output_height", 1),
                     CountAttribute(call, "output_width", 1)};
  const RegionSamples rows = SampleRegions(b, call, 0, bins[0]);
  const RegionSamples columns = SampleRegions(b, call, 1, bins[1]);
  return PoolRegions(
      b, x, regions, ToShape(bins), [&](const Expr& region) { return call.input(2)({region}); },
      [&](const Indices& plane, const Expr& region, const Indices& bin, const Expr& result) {
        const Expr height = Local("height", DType::kIndex);
        const Expr width = Local("width", DType::kIndex);
        const Indices sample = {Axis("sample_y", height), Axis("sample_x", width)};
        Expr pooled = result;
        for (int corner = 0; corner < 4; ++corner) {
          const Indices row = {region, bin[0], sample[0], corner / 2};
          const Indices column = {region, bin[1], sample[1], corner % 2};
          const Expr term = rows.weights(row) * columns.weights(column) *
                            Widen(x(Join({plane,
                                          {Cast(DType::kIndex, rows.positions(row)),
                                           Cast(DType::kIndex, columns.positions(column))}})));
          pooled = corner == 0 ? term : averages ? pooled + term : Max(pooled, term);
        }
        const Expr count = Cast(result.type(), height * width);
        return Block{Assign(height, Cast(DType::kIndex, rows.counts({region}))),
                     Assign(width, Cast(DType::kIndex, columns.counts({region}))),
                     Assign(result, Constant(result.type(), averages ? 0 : -kInfinity)),
                     For(sample[0],
                         {For(sample[1],
                              {Assign(result, averages ? result + pooled : Max(result, pooled))})}),
                     Assign(result, Select(count > 0, averages ? result / count : result, 0))};
      });
}

Value MaxRoiPool(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Value& regions = call.input(1);
  RequireRegions(b, x, regions, 5);
  if (!call.has("pooled_shape")) Fail("the attribute pooled_shape is missing");
  const Ints bins = WindowAttribute(call, "pooled_shape", 2, 1);
  return PoolRegions(
      b, x, regions.dim(0), ToShape(bins), [&](const Expr& region) { return regions({region, 0}); },
      [&](const Indices& plane, const Expr& region, const Indices& bin, const Expr& result) {
        const DType type = result.type();
        const auto corner = [&](int column) {
          const Expr scaled = Widen(regions({region, column})) * call.Get("spatial_scale", 1.0);
          return Select(scaled < 0, Ceil(scaled - 0.5), Floor(scaled + 0.5));
        };
        Block block;
        Indices position;
        Indices steps;
        for (int axis = 0; axis < 2; ++axis) {
          const Expr start = corner(2 - axis);
          const Expr size = Max(corner(4 - axis) - start + 1, 1) / bins[axis];
          const Expr first = Local(absl::StrCat("first", axis), DType::kIndex);
          const Expr count = Local(absl::StrCat("count", axis), DType::kIndex);
          const Expr boundaries = x.dim(2 + axis) + 1;
          const Expr end = start + Ceil(Cast(type, bin[axis] + 1) * size);
          Append(
              block,
              {Assign(first, ClampToIndex(start + Floor(Cast(type, bin[axis]) * size), boundaries)),
               Assign(count, Max(ClampToIndex(end, boundaries) - first, 0))});
          steps.push_back(Axis(absl::StrCat("step", axis), count));
          position.push_back(first + steps[axis]);
        }
        const Expr is_empty = Eq(Product(Extents(steps)), 0);
        const Stmt pool = Assign(result, Max(result, Widen(x(Join({plane, position})))));
        Append(block, {Assign(result, Select(is_empty, 0, Constant(type, -kInfinity))),
                       For(steps[0], {For(steps[1], {pool})})});
        return block;
      });
}

}  // namespace

Registry SamplingOperators() {
  return {
      {"AffineGrid", Define({"align_corners"}, AffineGrid)},
      {"DeformConv",
       Define({"dilations", "group", "kernel_shape", "offset_group", "pads", "strides"},
              DeformConv)},
      {"GridSample", Define({"align_corners", "mode", "padding_mode"}, GridSample)},
      {"MaxRoiPool", Define({"pooled_shape", "spatial_scale"}, MaxRoiPool)},
      {"RoiAlign", Define({"coordinate_transformation_mode", "mode", "output_height",
                           "output_width", "sampling_ratio", "spatial_scale"},
                          RoiAlign)},
  };
}

}  // namespace weft::ops
