#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tools/fuzz/recipe.h"

namespace weft::fuzz {
namespace {

using absl::StrCat;

using enum Types;

void Convolve(Grower& g) {
  // Wide enough for the schedules of real networks.
  const Operand x = g.Chance(0.1)   ? g.Shaped(DType::kF32, {g.Between(1, 2), g.OneOf({16, 32, 64}),
                                                             g.Between(4, 10), g.Between(4, 10)})
                    : g.Chance(0.7) ? g.Pick(kFloat, 4, 4)
                                    : g.Pick(kFloat, 3, 5);
  const int64_t channels = x.dim(1);
  const int64_t groups = g.Chance(0.6)   ? 1
                         : g.Chance(0.6) ? std::max<int64_t>(channels, 1)
                                         : Divisor(g, channels);
  const int64_t per_group =
      groups > 1 ? g.OneOf({1, 1, 2}) : g.OneOf<int64_t>({channels, g.Extent()});
  const bool transposed = g.Chance(0.12);
  const Ints kernel = Kernel(g, x);
  Ints shape = transposed ? Ints{channels, per_group} : Ints{groups * per_group, channels / groups};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  const std::string attributes = Join({Window(g, kernel), StrCat("group = ", groups)});
  // Keeps the interpreter quick.
  if (x.size() * per_group > 400'000) return;
  const bool fused = !transposed && g.Chance(0.1);
  g.Emit(transposed ? "ConvTranspose"
         : fused    ? "com.microsoft.FusedConv"
                    : "Conv",
         {x, g.Weight(x.dtype(), shape), Maybe(g, g.Weight(x.dtype(), {groups * per_group}))},
         Join({attributes, fused ? Choice(g, "activation", {"Relu", "Tanh"}) : ""}));
}

void Pool(Grower& g) {
  const Operand x = g.Pick(kFloat, 3, 5);
  const std::string window = Join({Window(g, Kernel(g, x)), Flag(g, "ceil_mode")});
  switch (g.Between(0, 5)) {
    case 0:
      g.Emit(g.OneOf({"GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"}),
             {x});
      return;
    case 1:
      g.Emit("LpPool", {x}, window);
      return;
    case 2:
    case 3:
      g.Emit("AveragePool", {x}, Join({window, Flag(g, "count_include_pad")}));
      return;
    default:
      g.Emit("MaxPool", {x}, window, g.OneOf({1, 1, 2}));
  }
}

void Rearrange(Grower& g) {
  Operand x = g.Pick(kFloat, 4, 4);
  if (g.Chance(0.3)) {
    g.Emit("LRN", {x}, g.OneOf({"size = 3", "size = 5, alpha = 0.5, beta = 0.25, bias = 2.0"}));
    return;
  }
  if (g.Chance(0.5))
    x = g.Shaped(x.dtype(),
                 {x.dim(0), 4 * g.Between(1, 3), 2 * g.Between(0, 4), 2 * g.Between(1, 9)});
  if (g.Chance(0.5)) {
    g.Emit("DepthToSpace", {x}, Join({"blocksize = 2", Choice(g, "mode", {"DCR", "CRD"})}));
  } else {
    g.Emit("SpaceToDepth", {x}, "blocksize = 2");
  }
}

void Resize(Grower& g) {
  const Operand x = g.Pick(kFloat, 4, 4);
  const std::string mode = Choice(g, "mode", {"nearest", "linear", "cubic"});
  const std::string attributes = Join(
      {mode,
       Choice(g, "coordinate_transformation_mode",
              {"half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel",
               "half_pixel_symmetric"}),
       mode.ends_with("nearest\"")
           ? Choice(g, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})
           : g.OneOf({"", "", "antialias = 1"})});
  if (g.Chance(0.3)) {
    g.Emit("Resize", {x, kAbsent, kAbsent, g.Given(Draw(g, 2, 1, 12))},
           Join({attributes, "axes = [2, 3]"}));
    return;
  }
  const Tensor scales =
      Tensor::FromDoubles(DType::kF32, {4}, {1, 1, g.OneOf({0.5, 2.0}), g.OneOf({1.0, 2.0, 3.0})});
  g.Emit("Resize", {x, kAbsent, g.Given(scales)}, attributes);
}

void Sample(Grower& g) {
  const Operand x = g.Pick(kFloat, 4, 4);
  const DType type = x.dtype();
  if (g.Chance(0.3)) {
    const Ints kernel = Draw(g, 2, 1, 2);
    const Ints places = {x.dim(2) + 3 - kernel[0], x.dim(3) + 3 - kernel[1]};
    const int64_t taps = kernel[0] * kernel[1];
    g.Emit(
        "DeformConv",
        {x, g.Weight(type, Concatenated({3, x.dim(1)}, kernel)),
         g.Shaped(type, Concatenated({x.dim(0), 2 * taps}, places)), Maybe(g, g.Weight(type, {3})),
         Maybe(g, g.Shaped(type, Concatenated({x.dim(0), taps}, places)))},
        "pads = [1, 1, 1, 1], kernel_shape = " + List(kernel));
    return;
  }
  const Operand grid =
      g.Chance(0.4)
          ? g.Emit("AffineGrid", {g.Shaped(type, {x.dim(0), 2, 3}), g.Given({x.dim(0), 1, 3, 5})},
                   Flag(g, "align_corners"))
          : g.Inexact(type, {x.dim(0), 3, 5, 2}, -1.5, 1.5);
  g.Emit("GridSample", {x, grid},
         Join({Choice(g, "padding_mode", {"zeros", "border", "reflection"}),
               Choice(g, "mode", {"linear", "linear", "nearest", "cubic"}),
               Flag(g, "align_corners")}));
}

void OnRegions(Grower& g) {
  const int64_t count = g.Extent();
  if (g.Chance(0.35)) {
    const int64_t batch = g.Between(1, 2);
    g.Emit(
        "NonMaxSuppression",
        {g.Inexact(DType::kF32, {batch, count, 4}, 0, 4),
         g.Inexact(DType::kF32, {batch, g.Between(1, 3), count}, 0, 1), g.Given({g.Between(0, 9)}),
         g.Inexact(DType::kF32, {1}, 0, 0.6), Maybe(g, g.Inexact(DType::kF32, {1}, 0, 0.5))},
        Flag(g, "center_point_box"));
    return;
  }
  const Operand x = g.Pick(kFloat, 4, 4);
  const bool aligns = g.Chance(0.6);
  std::vector<double> boxes;
  for (int64_t i = 0; i < count; ++i) {
    if (!aligns) boxes.push_back(static_cast<double>(g.Between(0, x.dim(0) - 1)));
    const int64_t left = g.Between(0, x.dim(3) - 1);
    const int64_t top = g.Between(0, x.dim(2) - 1);
    boxes.insert(boxes.end(), {static_cast<double>(left), static_cast<double>(top),
                               static_cast<double>(g.Between(left, x.dim(3) - 1)),
                               static_cast<double>(g.Between(top, x.dim(2) - 1))});
  }
  const Operand regions = g.Given(Tensor::FromDoubles(x.dtype(), {count, aligns ? 4 : 5}, boxes));
  if (!aligns) {
    g.Emit("MaxRoiPool", {x, regions}, "pooled_shape = " + List({2, g.OneOf({1, 4})}));
    return;
  }
  g.Emit("RoiAlign", {x, regions, g.Indices({count}, 0, x.dim(0) - 1)},
         Join({Choice(g, "mode", {"avg", "avg", "max"}),
               Choice(g, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}),
               Flag(g, "output_height", 1, 2), Flag(g, "output_width", 1, 2),
               Flag(g, "sampling_ratio", 0, 2)}));
}

void Unfold(Grower& g) {
  const Operand x = g.Pick(kFloat, 4, 4);
  if (g.Chance(0.5)) {
    const std::string window = "kernel_shape = [2, 2], strides = [2, 2]";
    const Operand even =
        g.Shaped(x.dtype(), {x.dim(0), x.dim(1), 2 * g.Between(1, 3), 2 * g.Between(1, 9)});
    const std::vector<Operand> pooled = g.EmitAll("MaxPool", {even}, window, 2);
    g.Emit("MaxUnpool", pooled, window);
    return;
  }
  const Ints block = Draw(g, 2, 1, 3);
  const Ints image = Draw(g, 2, 3, 9);
  const int64_t stride = g.Between(1, 2);
  const int64_t places = ((image[0] + 1 - block[0]) / stride + 1) * (image[1] - block[1] + 1);
  g.Emit("Col2Im",
         {g.Shaped(x.dtype(), {x.dim(0), 2 * block[0] * block[1], places}), g.Given(image),
          g.Given(block)},
         "pads = [1, 0, 0, 0], strides = " + List({stride, 1}));
}

}  // namespace

Recipes ImageRecipes() {
  return {
      {9, Convolve}, {3, Pool},      {1, Rearrange}, {2, Resize},
      {2, Sample},   {1, OnRegions}, {1, Unfold},
  };
}

}  // namespace weft::fuzz
