#include "ops/resize.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "ir/algebra.h"
#include "ops/definition.h"
#include "ops/indexing.h"
#include "ops/interpolation.h"

namespace weft::ops {
namespace {

// Coordinates are f32, as in ONNX Runtime, so that ties fall on the same side.
Expr Real(const Expr& x) { return Cast(DType::kF32, x); }

// How one axis is resized.
struct Stretch {
  int axis;
  Expr input;
  Expr output;
  Expr scale;
  Expr length;  // The output's length before rounding.
  Expr crop_start = Real(0);
  Expr crop_end = Real(1);
};

std::string Transformation(const OperatorCall& call) {
  return Choice(call, "coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

bool Crops(const OperatorCall& call) { return Transformation(call) == "tf_crop_and_resize"; }

// Exporters mark an absent input with an empty tensor.
bool IsGiven(const OperatorCall& call, int i) {
  return call.has_input(i) && call.input(i).size().AsInt() != 0;
}

const Value& ListInput(Builder& b, const OperatorCall& call, int i, int64_t length,
                       const std::string& what) {
  RequireRank(call.input(i), 1, what);
  b.Require(Eq(call.input(i).dim(0), length), what + " must have {} elements, not {}",
            {length, call.input(i).dim(0)});
  return call.input(i);
}

// The size that the float `length` truncates to.
Expr ToSize(Builder& b, const Expr& length) {
  const Value size = b.Map({}, [&](const Indices&) { return Cast(DType::kI64, length); });
  return ReadSize(b, size, "the size");
}

Expr ScaledSize(Builder& b, const Expr& input, const Expr& scale) {
  if (!scale.is(ExprKind::kConstant)) return ToSize(b, Select(scale > 0, Real(input) * scale, -1));
  if (!Proves(scale > 0)) Fail("a scale must be positive, not ", scale);
  // Products with a short binary fraction are exact, so they can stay in the integer algebra.
  constexpr int64_t kDenominator = 64;
  const double numerator = scale.constant().as_double() * kDenominator;
  if (numerator == std::floor(numerator) && numerator <= 1024 * kDenominator) {
    return input * static_cast<int64_t>(numerator) / kDenominator;
  }
  return ToSize(b, Real(input) * scale);
}

void ApplyScales(Builder& b, const OperatorCall& call, std::vector<Stretch>& stretches) {
  const Value& scales = ListInput(b, call, 2, std::ssize(stretches), "the scales");
  for (int k = 0; Stretch& s : stretches) {
    s.scale = Real(scales({k++}));
    s.output = ScaledSize(b, s.input, s.scale);
    s.length = Flag(call, "whole_lengths") ? Real(s.output) : Real(s.input) * s.scale;
  }
}

void ApplySizes(Builder& b, const OperatorCall& call, std::vector<Stretch>& stretches) {
  const Value& list = ListInput(b, call, 3, std::ssize(stretches), "the sizes");
  const Shape sizes =
      ReadShape(b, b.Map({std::ssize(stretches)}, [&](const Indices& i) { return list(i); }));
  const std::string policy =
      Choice(call, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Expr common;
  for (int k = 0; Stretch& s : stretches) {
    s.output = sizes[k++];
    s.length = Real(s.output);
    const auto factor = s.input.AsInt() == 0 ? std::nullopt : ExactQuotient(s.output, s.input);
    s.scale = factor ? Real(*factor) : Select(Eq(s.input, 0), 1, s.length / Real(s.input));
    common = !common.defined()        ? s.scale
             : policy == "not_larger" ? Min(common, s.scale)
                                      : Max(common, s.scale);
  }
  if (policy == "stretch") return;
  for (Stretch& s : stretches) {
    s.scale = common;
    s.output = ToSize(b, Real(s.input) * common + 0.5);
    s.length = Real(s.output);
  }
}

// The axes that may change, in ascending order.
std::vector<Stretch> Stretches(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const Axes axes = call.has("axes") ? Axes(b, ToShape(call.Get<Ints>("axes")), x.rank())
                                     : Axes::Range(0, x.rank(), x.rank());
  std::vector<Stretch> stretches;
  for (int k = 0; k < axes.size(); ++k) {
    const int axis = static_cast<int>(axes[k].constant().as_int());
    stretches.push_back({.axis = axis, .input = x.dim(axis)});
  }
  if (IsGiven(call, 3)) {
    if (call.has_input(2))
      b.Require(Eq(call.input(2).size(), 0), "scales and sizes are both given");
    ApplySizes(b, call, stretches);
  } else {
    if (!IsGiven(call, 2)) Fail("neither scales nor sizes are given");
    ApplyScales(b, call, stretches);
  }
  if (Crops(call) && IsGiven(call, 1)) {
    const Value& region = ListInput(b, call, 1, int64_t{2} * axes.size(), "the region");
    for (int k = 0; k < axes.size(); ++k) {
      stretches[k].crop_start = Real(region({k}));
      stretches[k].crop_end = Real(region({axes.size() + k}));
    }
  }
  std::erase_if(stretches, [&](const Stretch& s) {
    b.Require((s.input > 0) | Eq(s.output, 0), "an empty axis cannot be resized to {}", {s.output});
    return Proves(Eq(s.scale, 1) & Eq(s.crop_start, 0) & Eq(s.crop_end, 1));
  });
  std::ranges::sort(stretches, {}, &Stretch::axis);
  return stretches;
}

// Where output element `o` lies in the input.
Expr Source(const OperatorCall& call, const Stretch& s, const Expr& o) {
  const std::string transformation = Transformation(call);
  const Expr last = Real(s.input - 1);
  const Expr centred = (Real(o) + 0.5) / s.scale - 0.5;
  if (transformation == "half_pixel") return centred;
  if (transformation == "half_pixel_symmetric") {
    return Real(s.input) / 2 * (1 - Real(s.output) / (Real(s.input) * s.scale)) + centred;
  }
  if (transformation == "pytorch_half_pixel") return Select(s.length > 1, centred, 0);
  if (transformation == "asymmetric") return Real(o) / s.scale;
  if (transformation == "tf_half_pixel_for_nn") {
    return Select(Eq(s.scale, 1), Real(o), (Real(o) + 0.5) / s.scale);
  }
  if (transformation == "align_corners") {
    return Select(s.length > 1, Real(o) * last / (s.length - 1), 0);
  }
  return Select(
      s.output > 1,
      s.crop_start * last + Real(o) * (s.crop_end - s.crop_start) * last / Real(s.output - 1),
      0.5 * (s.crop_start + s.crop_end) * last);
}

// A function from output to input indices.
std::function<Expr(const Expr&)> Nearest(Builder& b, const OperatorCall& call, const Stretch& s) {
  // "simple" is how opset 10 rounds: down when enlarging, and up when shrinking.
  const std::string rounding = Choice(
      call, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"});
  const std::string transformation = Transformation(call);
  const bool repeats = rounding.starts_with("round")
                           ? transformation.find("half_pixel") != std::string::npos &&
                                 !transformation.starts_with("tf")
                           : transformation == "asymmetric" && rounding != "ceil";
  if (repeats && Proves(Eq(s.scale, Floor(s.scale)) & (s.scale >= 1))) {
    const Expr factor = Cast(DType::kIndex, s.scale);
    if (s.output == s.input * factor) return [=](const Expr& o) { return o / factor; };
  }
  const Value table = b.Map({s.output}, [&](const Indices& o) {
    const Expr source = Source(call, s, o[0]);
    const Expr whole = rounding == "round_prefer_floor"  ? Ceil(source - 0.5)
                       : rounding == "round_prefer_ceil" ? Floor(source + 0.5)
                       : rounding == "floor"             ? Floor(source)
                       : rounding == "ceil" ? Ceil(source)
                                            : Select(s.scale < 1, Ceil(source), Floor(source));
    return Cast(DType::kI32, ClampToIndex(whole, s.input));
  });
  return [=](const Expr& o) { return Cast(DType::kIndex, table({o})); };
}

Value ResizeNearest(Builder& b, const OperatorCall& call, const std::vector<Stretch>& stretches) {
  const Value& x = call.input(0);
  Shape shape = x.shape();
  for (const Stretch& s : stretches) shape[s.axis] = s.output;
  return b.Map(shape, [&](Indices i) {
    for (const Stretch& s : stretches) i[s.axis] = Nearest(b, call, s)(i[s.axis]);
    return x(i);
  });
}

// Filters `x` along one axis, through tables that hold each output's neighbours and weights.
Value FilterAxis(Builder& b, const OperatorCall& call, const Value& x, const Stretch& s,
                 const Filter& filter) {
  const DType type = MixingType(call.input(0).dtype());
  const bool antialias = Flag(call, "antialias");
  const bool excludes = Flag(call, "exclude_outside");
  // Against aliasing, the filter widens by as much as the axis shrinks.
  const Expr narrowing = antialias ? Select(Eq(s.output, 0), 1, Min(s.scale, 1)) : Real(1);
  const Expr radius = ToSize(b, Ceil(filter.radius / narrowing));
  const Shape table = {2 * radius, s.output};
  const auto neighbour = [&](const Indices& i) {
    return Floor(Source(call, s, i[1])) + Real(i[0] + 1 - radius);
  };
  const Value positions = b.Map(table, [&](const Indices& i) {
    return Cast(DType::kI32, ClampToIndex(neighbour(i), s.input));
  });
  Value weights = b.Map(table, [&](const Indices& i) {
    const Expr distance = Cast(type, Abs(neighbour(i) - Source(call, s, i[1])) * narrowing);
    return Select(IsInside(neighbour(i), s.input) | !excludes, filter.weight(distance), 0);
  });
  if (antialias || excludes) {
    const Value sums =
        b.Reduce({s.output}, {table[0]}, ExprKind::kAdd,
                 [&](const Indices& o, const Indices& tap) { return weights({tap[0], o[0]}); });
    weights = b.Map(table, [&](const Indices& i) { return weights(i) / sums({i[1]}); });
  }

  const auto term = [&](const Indices& i, const Indices& tap) {
    const Indices entry = {tap[0], i[s.axis]};
    const Expr element = x(Replace(i, s.axis, Cast(DType::kIndex, positions(entry))));
    // An axis whose scale turns out to be 1 must not spread NaN to its neighbours.
    return Select(Eq(weights(entry), 0), 0, weights(entry) * Cast(type, element));
  };
  const Shape shape = Replace(x.shape(), s.axis, s.output);
  if (antialias) return b.Reduce(shape, {table[0]}, ExprKind::kAdd, term);
  return b.Map(shape, [&](const Indices& i) {
    Expr sum = term(i, {0});
    for (int tap = 1; tap < 2 * filter.radius; ++tap) sum = sum + term(i, {tap});
    return sum;
  });
}

Value ResizeSmoothly(Builder& b, const OperatorCall& call, std::vector<Stretch> stretches,
                     const Filter& filter) {
  // Filtering an inner axis gathers, so it goes where the tensor is smallest.
  std::ranges::stable_sort(stretches, {}, [](const Stretch& s) {
    return Proves(s.scale < 1) ? s.axis - 2 * kMaxRank : -s.axis;
  });
  Value x = call.input(0);
  for (const Stretch& s : stretches) x = FilterAxis(b, call, x, s, filter);
  const DType type = call.input(0).dtype();
  if (x.dtype() == type) return x;
  return b.Map(x.shape(), [&](const Indices& i) { return FromMixture(type, x(i)); });
}

Value Resize(Builder& b, const OperatorCall& call) {
  const std::vector<Stretch> stretches = Stretches(b, call);
  const std::string mode = Choice(call, "mode", {"nearest", "linear", "cubic"});
  const Value resized =
      mode == "nearest"
          ? ResizeNearest(b, call, stretches)
          : ResizeSmoothly(
                b, call, stretches,
                mode == "linear" ? LinearFilter() : CubicFilter(call.Get("cubic_coeff_a", -0.75)));
  if (!Crops(call)) return resized;
  return b.Map(resized.shape(), [&](const Indices& i) {
    Expr outside = false;
    for (const Stretch& s : stretches) {
      const Expr source = Source(call, s, i[s.axis]);
      outside = outside | (source < 0) | (source > Real(s.input - 1));
    }
    return Select(outside, Constant(resized.dtype(), call.Get("extrapolation_value", 0.0)),
                  resized(i));
  });
}

}  // namespace

Registry ResizeOperators() {
  return {
      // Before opset 19, a scaled length is rounded before corners are aligned: whole_lengths.
      {"Resize", Define({"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a",
                         "exclude_outside", "extrapolation_value", "keep_aspect_ratio_policy",
                         "mode", "nearest_mode", "whole_lengths"},
                        Resize)},
  };
}

}  // namespace weft::ops
