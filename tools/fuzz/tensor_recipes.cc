#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tools/fuzz/recipe.h"

namespace weft::fuzz {
namespace {

using absl::StrCat;
using absl::Substitute;
using enum Types;

void Unary(Grower& g) {
  const std::string op =
      g.OneOf({"Relu",     "Relu",      "Relu",        "Sigmoid",   "Tanh",
               "Erf",      "Exp",       "Log",         "Sqrt",      "Reciprocal",
               "Sin",      "Cos",       "Tan",         "Asin",      "Acos",
               "Atan",     "Sinh",      "Cosh",        "Asinh",     "Acosh",
               "Atanh",    "Floor",     "Ceil",        "Round",     "Gelu",
               "Elu",      "Selu",      "Celu",        "Mish",      "Softplus",
               "Softsign", "LeakyRelu", "HardSigmoid", "HardSwish", "ThresholdedRelu",
               "Shrink",   "IsNaN",     "IsInf",       "Dropout",   "Swish"});
  g.Emit(op, {g.Pick(kFloat)});
}

void TunedUnary(Grower& g) {
  const auto [op, attributes] =
      g.OneOf<std::pair<const char*, const char*>>({{"Celu", "alpha = 0.5"},
                                                    {"Elu", "alpha = 2.0"},
                                                    {"Gelu", "approximate = \"tanh\""},
                                                    {"HardSigmoid", "alpha = 0.5, beta = 0.25"},
                                                    {"IsInf", "detect_negative = 0"},
                                                    {"LeakyRelu", "alpha = -1.5"},
                                                    {"Selu", "alpha = 2.0, gamma = 3.0"},
                                                    {"Shrink", "bias = 0.5, lambd = 0.25"},
                                                    {"Swish", "alpha = 0.5"},
                                                    {"ThresholdedRelu", "alpha = -0.5"},
                                                    {"com.microsoft.Gelu", ""},
                                                    {"com.microsoft.QuickGelu", "alpha = 1.5"}});
  g.Emit(op, {g.Pick(kFloat)}, attributes);
}

void Binary(Grower& g, Types types, const std::string& op, const std::string& attributes = "") {
  std::vector<Operand> operands = {g.Pick(types)};
  operands.push_back(g.Broadcasting(operands[0].dtype(), operands[0].shape()));
  if (g.Chance(0.3)) std::swap(operands[0], operands[1]);
  g.Emit(op, operands, attributes);
}

void Arithmetic(Grower& g) {
  Binary(g, kNumber, g.OneOf({"Add", "Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min"}));
}

void OtherElementwise(Grower& g) {
  const Operand x = g.Pick(kNumber);
  const DType type = x.dtype();
  switch (g.Between(0, 11)) {
    case 0:
      return Binary(g, kNumber,
                    g.OneOf({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}));
    case 1:
      return Binary(g, kBool, g.OneOf({"And", "Or", "Xor"}));
    case 2:
      return Binary(g, kInteger, g.OneOf({"BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod"}));
    case 3:
      return Binary(g, kInteger, "BitShift", Choice(g, "direction", {"LEFT", "RIGHT"}));
    case 4:
      return Binary(g, kNumber, "Mod", "fmod = 1");
    case 5:
      return Binary(g, kFloat, g.OneOf({"Pow", "Mean", "Sum", "PRelu"}));
    case 6:
      g.Emit("Pow", {x, g.Number(type, g.OneOf({2.0, 3.0, 0.5, 1.0, 0.0}))});
      return;
    case 7:
      g.Emit("Clip", {x, Maybe(g, g.Number(type, 0)), Maybe(g, g.Number(type, 1.5))});
      return;
    case 8:
      g.Emit(g.OneOf({"Abs", "Neg", "Sign", "Identity", "BitwiseNot"}), {x});
      return;
    case 9:
      g.Emit("Not", {g.Pick(kBool)});
      return;
    default:
      g.Emit("Where",
             {g.Broadcasting(DType::kBool, x.shape()), x, g.Broadcasting(type, x.shape())});
  }
}

void Cast(Grower& g) {
  const Operand x = g.Pick(kAny);
  const DType to = g.Chance(0.15) ? g.OneOf({DType::kF16, DType::kF64}) : g.Type(kAny);
  g.Emit("Cast", {x}, TypeAttribute("to", to));
}

void OtherCasts(Grower& g) {
  using enum DType;
  if (g.Chance(0.2)) {
    g.Emit("CastLike", {g.Pick(kAny), g.Pick(kNumber)});
    return;
  }
  // The bits of a NaN or of a computed zero are not specified, so they go back into a float.
  const Operand x = g.Pick(kFloat);
  if (g.Chance(0.25)) {
    const DType bits = x.dtype() == kF32 ? kI32 : x.dtype() == kF16 ? kU16 : kI64;
    g.Emit("BitCast", {g.Private("BitCast", {x}, TypeAttribute("to", bits))},
           TypeAttribute("to", x.dtype()));
    return;
  }
  const DType narrow =
      g.OneOf({kBF16, kBF16, kF8E4M3FN, kF8E4M3FNUZ, kF8E5M2, kF8E5M2FNUZ, kF4E2M1, kI4, kU4});
  const bool saturates = IsFloat(narrow) && BitWidth(narrow) == 8;
  Operand y = g.Private("Cast", {x},
                        Join({TypeAttribute("to", narrow), saturates ? Flag(g, "saturate") : ""}));
  if (g.Chance(0.5)) y = g.Private("Transpose", {y});
  g.Emit("Cast", {y}, TypeAttribute("to", x.dtype()));
}

void Transpose(Grower& g) {
  const Operand x = g.Pick(kAny, 1);
  g.Emit("Transpose", {x}, "perm = " + List(g.Permutation(x.rank())));
}

void Reshape(Grower& g) {
  const Operand x = g.Pick(kAny, 1);
  const int64_t axis = g.Between(0, x.rank() - 1);
  Ints shape(axis, 0);  // Zeros copy the leading dimensions, and -1 takes what is left.
  if (g.Chance(0.5)) {
    const int64_t part = Divisor(g, x.dim(axis));
    shape.insert(shape.end(), {part, -1});
    if (g.Chance(0.5)) std::swap(shape[axis], shape[axis + 1]);
    shape.insert(shape.end(), x.shape().begin() + axis + 1, x.shape().end());
  } else {
    shape.push_back(-1);
    shape.insert(shape.end(), x.shape().begin() + g.Between(axis + 1, x.rank()), x.shape().end());
  }
  g.Emit("Reshape", {x, g.Given(shape)});
}

void Rerank(Grower& g) {
  const Operand x = g.Pick(kAny, 0, 4);
  const auto unit = std::ranges::find(x.shape(), 1);
  if (unit != x.shape().end() && g.Chance(0.6)) {
    g.Emit("Squeeze", {x, g.Given({unit - x.shape().begin()})});
  } else if (g.Chance(0.5)) {
    g.Emit("Unsqueeze", {x, g.Given({g.Between(-x.rank() - 1, x.rank())})});
  } else {
    g.Emit("Flatten", {x}, Flag(g, "axis", -x.rank(), x.rank()));
  }
}

// Sizes as values, as exporters compute them.
void ShapeChain(Grower& g) {
  const Operand x = g.Pick(kAny, 1);
  const Operand shape = g.Emit("Shape", {x});
  if (g.Chance(0.3)) {
    g.Emit("Expand", {g.Broadcasting(x.dtype(), x.shape()), shape});
  } else if (g.Chance(0.5)) {
    g.Emit("Reshape", {x, g.Emit("Gather", {shape, g.Constant(g.Permutation(x.rank()))})},
           "allowzero = 1");
  } else {
    const Operand size =
        g.Emit("Gather", {shape, g.Number(DType::kI64, static_cast<double>(g.Axis(x)))});
    g.Emit("Range", {g.Number(DType::kI64, 1), size, g.Number(DType::kI64, g.OneOf({1, 2}))});
  }
}

void FromSizes(Grower& g) {
  const Operand x = g.Pick(kAny);
  switch (g.Between(0, 3)) {
    case 0:
      g.Emit("Size", {x});
      return;
    case 1:
      g.Emit("EyeLike", {g.Pick(kNumber, 2, 2)}, Flag(g, "k", -3, 3));
      return;
    case 2: {
      const DType type = g.OneOf({DType::kF32, DType::kF64, DType::kI32});
      g.Emit("Range", {g.Number(type, g.OneOf({-3.0, 0.0, 9.0})), g.Number(type, 4),
                       g.Number(type, g.OneOf({1.0, 1.5, -2.0}))});
      return;
    }
    default:
      g.Emit("ConstantOfShape", {g.Emit("Shape", {x}, Flag(g, "start", -2, 2))},
             g.OneOf({"", "value = float[1] {1.5}", "value = int32[1] {-7}"}));
  }
}

void Slice(Grower& g) {
  const Operand x = g.Pick(kAny, 1);
  const Ints axes = g.SomeAxes(x.rank());
  Ints starts, ends, steps;
  for (int64_t axis : axes) {
    const int64_t size = x.dim(axis);
    const int64_t low = g.Between(0, size / 2);
    const int64_t high = g.OneOf<int64_t>({INT64_MAX, INT64_MAX, size, -1, (size + 1) / 2});
    steps.push_back(g.OneOf({1, 1, 1, 2, 3, -1, -2}));
    starts.push_back(steps.back() > 0 ? low : high);
    ends.push_back(steps.back() > 0 ? high : g.OneOf<int64_t>({low, INT64_MIN}));
  }
  g.Emit("Slice", {x, g.Given(starts), g.Given(ends), g.Given(axes), g.Given(steps)});
}

void ConcatOrSplit(Grower& g) {
  const Operand x = g.Pick(kAny, 1);
  const int64_t axis = g.Axis(x);
  const std::string along = StrCat("axis = ", axis);
  if (g.Chance(0.3)) {
    if (g.Chance(0.3)) {
      g.Emit("Split", {x}, Join({along, "num_outputs = 2"}), 2);
      return;
    }
    const int64_t first = g.Between(0, x.dim(axis));
    g.Emit("Split", {x, g.Given({first, x.dim(axis) - first})}, along, 2);
    return;
  }
  std::vector<Operand> parts = {x};
  for (int64_t count = g.Between(1, 3); count > 0; --count) {
    parts.push_back(
        g.Shaped(x.dtype(), With(x.shape(), axis, g.Chance(0.5) ? x.dim(axis) : g.Extent())));
  }
  g.Emit("Concat", parts, along);
}

void Grow(Grower& g) {
  const Operand x = g.Pick(kNumber, 1);
  if (g.Chance(0.6)) {
    const std::string mode = Choice(g, "mode", {"constant", "constant", "reflect", "edge", "wrap"});
    Ints pads = Draw(g, 2 * x.rank(), -1, 2);
    for (int64_t& pad : pads) pad *= g.Between(0, 1);
    g.Emit("Pad", {x, g.Given(pads), Maybe(g, g.Number(x.dtype(), 1))}, mode);
  } else if (g.Chance(0.5)) {
    g.Emit("Tile", {x, g.Given(Draw(g, x.rank(), 1, 2))});
  } else {
    Ints shape = x.shape();
    shape.insert(shape.begin(), g.Between(1, 3));
    for (int64_t& extent : shape) extent = extent == 1 ? g.Extent() : g.OneOf<int64_t>({1, extent});
    g.Emit("Expand", {x, g.Given(shape)});
  }
}

void Index(Grower& g) {
  const Operand x = g.Pick(kNumber, 1);
  const int64_t axis = g.Axis(x);
  const int64_t size = x.dim(axis);
  const std::string along = StrCat("axis = ", axis);
  const Ints few = Draw(g, g.Between(0, 2), 1, 5);
  const Ints elements = With(x.shape(), axis, g.Between(1, 4));
  switch (g.Between(0, 7)) {
    case 0:
      g.Emit("GatherElements", {x, g.Indices(elements, -size, size - 1)}, along);
      return;
    case 1:
      g.Emit("GatherND", {x, g.Indices({3, 1}, 0, x.dim(0) - 1)});
      return;
    case 2: {
      const std::string reduction = Choice(g, "reduction", {"add", "mul", "max", "min"});
      g.Emit("ScatterElements",
             {x, g.Indices(elements, -size, size - 1), g.Shaped(x.dtype(), elements)},
             Join({along, reduction}));
      return;
    }
    case 3:
      g.Emit("ScatterND",
             {x, g.Indices({1, 1}, 0, x.dim(0) - 1), g.Shaped(x.dtype(), With(x.shape(), 0, 1))});
      return;
    case 4:
      g.Emit("Compress", {x, g.Shaped(DType::kBool, {size})}, along);
      return;
    default:
      g.Emit("Gather", {x, g.Indices(few, -size, size - 1)}, along);
  }
}

void OtherIndexing(Grower& g) {
  const Operand x = g.Pick(kNumber, 2);
  const DType type = x.dtype();
  const int64_t axis = g.Between(1, x.rank() - 1);
  switch (g.Between(0, 7)) {
    case 0:
      g.Emit("CenterCropPad", {x, g.Given({g.Extent()})}, "axes = " + List({g.Axis(x)}));
      return;
    case 1: {
      const int64_t time = g.Between(0, 1);
      g.Emit("ReverseSequence", {x, g.Indices({x.dim(1 - time)}, 0, x.dim(time))},
             Substitute("time_axis = $0, batch_axis = $1", time, 1 - time));
      return;
    }
    case 2: {
      const int64_t count = g.Between(1, x.dim(axis));
      const bool wraps = g.Chance(0.5);
      g.Emit("TensorScatter",
             {x, g.Shaped(type, With(x.shape(), axis, count)),
              Maybe(g, g.Indices({x.dim(0)}, 0, x.dim(axis) - (wraps ? 0 : count)))},
             Substitute("axis = $0, mode = \"$1\"", axis, wraps ? "circular" : "linear"));
      return;
    }
    case 3: {
      const Ints one = With(x.shape(), axis, 1);  // So that no place is written twice.
      g.Emit(g.OneOf({"Scatter", "ScatterElements"}),
             {x, g.Indices(one, 0, x.dim(axis) - 1), g.Shaped(type, one)}, StrCat("axis = ", axis));
      return;
    }
    case 4:
      g.Emit("ScatterND",
             {x, g.Indices({4, 1}, -x.dim(0), x.dim(0) - 1), g.Shaped(type, With(x.shape(), 0, 4))},
             Choice(g, "reduction", {"add", "mul", "max", "min"}));
      return;
    case 5:
      g.Emit("GatherND", {x, g.Indices({x.dim(0), 2, 1}, -x.dim(1), x.dim(1) - 1)},
             "batch_dims = 1");
      return;
    case 6:
      g.Emit("Compress", {x, g.Shaped(DType::kBool, {g.Between(0, x.size())})});
      return;
    default:
      g.Emit("OneHot",
             {g.Indices({g.Extent(), 2}, -6, 6), g.Number(DType::kI64, 5), g.Weight(type, {2})},
             Flag(g, "axis", -3, 2));
  }
}

void Reduce(Grower& g) {
  const bool any_number = g.Chance(0.6);
  const std::string op = any_number
                             ? g.OneOf({"ReduceSum", "ReduceSum", "ReduceMean", "ReduceMax",
                                        "ReduceMin", "ReduceProd"})
                             : g.OneOf({"ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare",
                                        "ReduceLogSum", "ReduceLogSumExp"});
  const Operand x = g.Pick(any_number ? kNumber : kFloat);
  const Operand axes = g.Chance(0.2) ? kAbsent : g.Given(g.SomeAxes(x.rank()));
  const Operand reduced = g.Emit(op, {x, axes}, Flag(g, "keepdims"));
  if (reduced.rank() == x.rank() && g.Chance(0.6))
    g.Emit(g.OneOf({"Sub", "Div", "Mul"}), {x, reduced});
}

void AlongAnAxis(Grower& g) {
  const Operand x = g.Pick(g.OneOf({kFloat, kNumber}), 1);
  const int64_t axis = g.Chance(0.5) ? -1 : g.Axis(x);
  const std::string along = StrCat("axis = ", axis);
  switch (g.Between(0, 7)) {
    case 0: {
      const std::string attributes =
          Join({along, Flag(g, "keepdims"), Flag(g, "select_last_index")});
      g.Emit(g.OneOf({"ArgMax", "ArgMin"}), {x}, attributes);
      return;
    }
    case 1: {
      const std::string attributes = Join({Flag(g, "exclusive"), Flag(g, "reverse")});
      g.Emit(g.OneOf({"CumSum", "CumSum", "CumProd"}),
             {x, g.Number(DType::kI64, static_cast<double>(axis))}, attributes);
      return;
    }
    case 2: {
      const Operand count = g.Given({g.Between(0, x.dim(axis))});
      g.Emit("TopK", {x, count}, Join({along, Flag(g, "largest")}), 2);
      return;
    }
    case 3:
      g.Emit("NonZero", {x});
      return;
    case 4:
      g.Emit("Unique", {x}, Join({Flag(g, "sorted"), g.Chance(0.4) ? along : ""}), 4);
      return;
    default:
      g.Emit(g.OneOf({"Softmax", "Softmax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"}),
             {x}, along);
  }
}

void OfTheLanguage(Grower& g) {
  const Operand x = g.Pick(kFloat);
  if (g.Chance(0.4)) {
    g.Emit("fma", {x, g.Broadcasting(x.dtype(), x.shape()), g.Shaped(x.dtype(), x.shape())});
  } else if (g.Chance(0.5)) {
    g.Emit("stop_hoisting", {g.Weight(x.dtype(), x.shape())});
  } else {
    const Operand shape = g.Private("tensor_to_shape", {g.Given(x.shape())});
    g.Emit("Expand",
           {g.Broadcasting(x.dtype(), x.shape(), false), g.Private("shape_to_tensor", {shape})});
  }
}

}  // namespace

Recipes TensorRecipes() {
  return {
      {10, Unary},        {2, TunedUnary},  {14, Arithmetic},   {8, OtherElementwise},
      {3, Cast},          {2, OtherCasts},  {6, Transpose},     {6, Reshape},
      {3, Rerank},        {3, ShapeChain},  {2, FromSizes},     {4, Slice},
      {5, ConcatOrSplit}, {4, Grow},        {5, Index},         {3, OtherIndexing},
      {8, Reduce},        {7, AlongAnAxis}, {1, OfTheLanguage},
  };
}

}  // namespace weft::fuzz
