#include "tools/fuzz/recipes.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tools/fuzz/grower.h"

// A recipe adds one or more calls. They need only be valid most of the time, since the grower
// refuses the rest. Operands are listed in braces, which fixes the order of the random draws.

namespace weft::fuzz {
namespace {

using absl::StrCat;
using absl::Substitute;
using enum Types;

const Operand kAbsent;

std::string List(const Ints& values) { return "[" + absl::StrJoin(values, ",") + "]"; }

// "name = N", for a random N.
std::string Flag(Grower& g, const std::string& name, int64_t lowest = 0, int64_t highest = 1) {
  return StrCat(name, " = ", g.Between(lowest, highest));
}

std::string Choice(Grower& g, const std::string& name, std::initializer_list<const char*> values) {
  return StrCat(name, " = \"", g.OneOf(values), "\"");
}

std::string Join(const Names& attributes) { return absl::StrJoin(attributes, ", "); }

Ints Draw(Grower& g, int64_t count, int64_t lowest, int64_t highest) {
  Ints values(count);
  for (int64_t& value : values) value = g.Between(lowest, highest);
  return values;
}

Ints With(Ints shape, int64_t axis, int64_t extent) {
  shape[axis < 0 ? axis + std::ssize(shape) : axis] = extent;
  return shape;
}

int64_t Divisor(Grower& g, int64_t number) {
  int64_t divisor = g.Between(1, std::max<int64_t>(number, 1));
  while (number % divisor != 0) --divisor;
  return divisor;
}

Operand Maybe(Grower& g, const Operand& operand) { return g.Chance(0.5) ? operand : kAbsent; }

void Unary(Grower& g) {
  const std::string op =
      g.OneOf({"Relu",     "Relu",      "Relu",        "Sigmoid",   "Tanh",
               "Erf",      "Exp",       "Log",         "Sqrt",      "Reciprocal",
               "Sin",      "Cos",       "Tan",         "Asin",      "Acos",
               "Atan",     "Sinh",      "Cosh",        "Asinh",     "Acosh",
               "Atanh",    "Floor",     "Ceil",        "Round",     "Gelu",
               "Elu",      "Selu",      "Celu",        "Mish",      "Softplus",
               "Softsign", "LeakyRelu", "HardSigmoid", "HardSwish", "ThresholdedRelu",
               "Shrink",   "IsNaN",     "IsInf",       "Dropout"});
  g.Emit(op, {g.Pick(kFloat)});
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
  g.Emit("Cast", {x}, StrCat("to = ", static_cast<int>(to)));
}

void Quantize(Grower& g) {
  const Operand x = g.Pick(kFloat);
  const Operand scale = g.Number(x.dtype(), 0.0371);
  const Operand zero = g.Number(g.OneOf({DType::kU8, DType::kI8}), 3);
  g.Emit("DequantizeLinear", {g.Emit("QuantizeLinear", {x, scale, zero}), scale, zero});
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
      g.Emit("CumSum", {x, g.Number(DType::kI64, static_cast<double>(axis))}, attributes);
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
      g.Emit("Unique", {x}, Flag(g, "sorted"), 4);
      return;
    default:
      g.Emit(g.OneOf({"Softmax", "Softmax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"}),
             {x}, along);
  }
}

void Normalize(Grower& g) {
  const Operand x = g.Pick(kFloat, 2);
  const DType type = x.dtype();
  const Ints channels = {x.dim(1)};
  const int64_t axis = g.Chance(0.6) ? x.rank() - 1 : g.Between(0, x.rank() - 1);
  const Ints trailing(x.shape().begin() + axis, x.shape().end());
  const std::string along = StrCat("axis = ", axis);
  switch (g.Between(0, 6)) {
    case 0:
      g.Emit("RMSNormalization", {x, g.Weight(type, trailing)}, along);
      return;
    case 1:
      g.Emit("InstanceNormalization", {x, g.Weight(type, channels), g.Weight(type, channels)});
      return;
    case 2: {
      const std::string groups = StrCat("num_groups = ", Divisor(g, x.dim(1)));
      g.Emit("GroupNormalization", {x, g.Weight(type, channels), g.Weight(type, channels)}, groups);
      return;
    }
    case 3:
    case 4:
      g.Emit("BatchNormalization",
             {x, g.Weight(type, channels), g.Weight(type, channels), g.Weight(type, channels),
              g.Emit("Exp", {g.Weight(type, channels)})});
      return;
    default:
      g.Emit("LayerNormalization",
             {x, g.Weight(type, trailing), Maybe(g, g.Weight(type, trailing))}, along);
  }
}

void MatMul(Grower& g) {
  const Operand a = g.Pick(g.OneOf({kFloat, kFloat, kNumber}), 1, 4);
  Ints shape = {a.dim(-1), g.Extent()};
  if (g.Chance(0.1)) {
    shape.pop_back();
  } else if (a.rank() > 2 && g.Chance(0.4)) {
    for (int axis = a.rank() - 3; axis >= 0; --axis)
      shape.insert(shape.begin(), g.Chance(0.8) ? a.dim(axis) : 1);
  }
  const Operand b = g.Weight(a.dtype(), shape);
  const Operand product = g.Emit(ByteWidth(a.dtype()) == 1 ? "MatMulInteger" : "MatMul", {a, b});
  if (product.rank() > 0 && g.Chance(0.5))
    g.Emit("Add", {product, g.Weight(product.dtype(), {product.dim(-1)})});
}

void OnMatrices(Grower& g) {
  const Operand a = g.Pick(kFloat, 2, 2);
  const DType type = a.dtype();
  const int64_t n = g.Extent();
  switch (g.Between(0, 5)) {
    case 0:
      g.Emit("Einsum", {a, g.Weight(type, {n, a.dim(0)})}, "equation = \"ij,ki->jk\"");
      return;
    case 1:
      g.Emit("MatMul", {g.Weight(type, {n, a.dim(0)}), a});
      return;
    case 2: {
      const Operand diagonal = g.Number(DType::kI64, static_cast<double>(g.Between(-2, 2)));
      g.Emit("Trilu", {a, diagonal}, Flag(g, "upper"));
      return;
    }
    default: {
      const int flip_a = g.Chance(0.3);
      const int flip_b = g.Chance(0.5);
      const int64_t k = a.dim(1 - flip_a);
      g.Emit("Gemm",
             {a, g.Weight(type, flip_b ? Ints{n, k} : Ints{k, n}),
              Maybe(g, g.Broadcasting(type, {a.dim(flip_a), n}, false))},
             Substitute("transA = $0, transB = $1, alpha = 0.5, beta = 2.0", flip_a, flip_b));
    }
  }
}

void Attention(Grower& g) {
  const Operand query = g.Pick(kFloat, 3, 4);
  const DType type = query.dtype();
  const Ints shape = With(query.shape(), -2, g.Chance(0.6) ? query.dim(-2) : g.Extent());
  const Operand key = g.Shaped(type, shape);
  const Operand value = g.Shaped(type, shape);
  if (query.rank() == 4 && g.Chance(0.3)) {
    g.Emit("Attention", {query, key, value}, Flag(g, "is_causal"));
    return;
  }
  const std::string swap = query.rank() == 3 ? "perm = [0,2,1]" : "perm = [0,1,3,2]";
  Operand scores = g.Emit("MatMul", {query, g.Emit("Transpose", {key}, swap)});
  scores = g.Emit("Mul", {scores, g.Number(type, 0.125)});
  if (g.Chance(0.5)) scores = g.Emit("Add", {scores, g.Broadcasting(type, scores.shape(), false)});
  g.Emit("MatMul", {g.Emit("Softmax", {scores}), value});
}

void Recurrent(Grower& g) {
  const Operand x = g.Pick(kFloat, 3, 3);
  const auto [op, gates] =
      g.OneOf<std::pair<const char*, int>>({{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}});
  const int64_t hidden = g.OneOf({1, 3, 8, 17});
  const int64_t directions = g.Between(1, 2);
  const std::string direction = directions == 2 ? "direction = \"bidirectional\""
                                                : Choice(g, "direction", {"forward", "reverse"});
  // A longer run would magnify rounding errors inside the call, where the reference cannot see it.
  if (x.dim(0) > 4) return;
  g.Emit(op,
         {x, g.Weight(x.dtype(), {directions, gates * hidden, x.dim(2)}),
          g.Weight(x.dtype(), {directions, gates * hidden, hidden})},
         Join({StrCat("hidden_size = ", hidden), direction}), 2);
}

std::string Window(Grower& g, const Ints& kernel) {
  const int64_t rank = std::ssize(kernel);
  const bool plain = g.Chance(0.5);
  Names attributes = {"kernel_shape = " + List(kernel),
                      "strides = " + List(Draw(g, rank, 1, plain ? 1 : 3)),
                      "dilations = " + List(Draw(g, rank, 1, plain ? 1 : 2))};
  Ints pads;
  for (int64_t i = 0; i < 2 * rank; ++i)
    pads.push_back(plain ? kernel[i % rank] / 2 : g.Between(0, kernel[i % rank] - 1));
  attributes.push_back(g.Chance(0.15) ? Choice(g, "auto_pad", {"SAME_UPPER", "SAME_LOWER", "VALID"})
                                      : "pads = " + List(pads));
  return Join(attributes);
}

Ints Kernel(Grower& g, const Operand& x) {
  return g.Chance(0.6) ? Ints(x.rank() - 2, g.OneOf({1, 3, 3})) : Draw(g, x.rank() - 2, 1, 4);
}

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
  g.Emit(transposed ? "ConvTranspose" : "Conv",
         {x, g.Weight(x.dtype(), shape), Maybe(g, g.Weight(x.dtype(), {groups * per_group}))},
         attributes);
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

void OnImages(Grower& g) {
  const Operand x = g.Pick(kFloat, 4, 4);
  switch (g.Between(0, 5)) {
    case 0:
      g.Emit("DepthToSpace", {x}, Join({"blocksize = 2", Choice(g, "mode", {"DCR", "CRD"})}));
      return;
    case 1:
      g.Emit("SpaceToDepth", {x}, "blocksize = 2");
      return;
    case 2:
      g.Emit("LRN", {x}, "size = 3");
      return;
    case 3: {
      const std::string attributes = Join(
          {Choice(g, "padding_mode", {"zeros", "border", "reflection"}), Flag(g, "align_corners")});
      g.Emit("GridSample", {x, g.Shaped(x.dtype(), {x.dim(0), 3, 5, 2})}, attributes);
      return;
    }
    default: {
      const std::string attributes = Join({Choice(g, "mode", {"nearest", "linear", "cubic"}),
                                           Choice(g, "coordinate_transformation_mode",
                                                  {"half_pixel", "asymmetric", "align_corners"})});
      const Tensor scales =
          Tensor::FromDoubles(DType::kF32, {4}, {1, 1, g.OneOf({0.5, 2.0}), g.OneOf({1.0, 2.0})});
      g.Emit("Resize", {x, kAbsent, g.Given(scales)}, attributes);
    }
  }
}

void ControlFlow(Grower& g) {
  const Operand x = g.Pick(kFloat);
  const Operand y = g.Broadcasting(x.dtype(), x.shape(), false);
  const std::string type = OnnxTypeName(x.dtype());
  const std::string op = g.OneOf({"Add", "Mul", "Max"});
  if (g.Chance(0.5)) {
    g.Emit("If", {g.Shaped(DType::kBool, {})},
           Substitute("then_branch = yes () => ($0[] a) { a = $1 ($2, $3) }, "
                      "else_branch = no () => ($0[] b) { b = Tanh ($2) }",
                      type, op, x.name, y.name),
           1, {x, y});
    return;
  }
  g.Emit("Loop", {g.Number(DType::kI64, static_cast<double>(g.Between(0, 3))), kAbsent, x},
         Substitute("body = step (int64 i, bool go, $0[] s) => (bool more, $0[] next) "
                    "{ more = Identity (go) next = $1 (s, $2) }",
                    type, op, y.name),
         1, {y});
}

struct Recipe {
  int weight;
  void (*add)(Grower&);
};

constexpr Recipe kRecipes[] = {
    {10, Unary},     {14, Arithmetic}, {8, OtherElementwise}, {3, Cast},
    {1, Quantize},   {6, Transpose},   {6, Reshape},          {3, Rerank},
    {3, ShapeChain}, {4, Slice},       {5, ConcatOrSplit},    {4, Grow},
    {5, Index},      {8, Reduce},      {6, AlongAnAxis},      {4, Normalize},
    {8, MatMul},     {3, OnMatrices},  {2, Attention},        {1, Recurrent},
    {8, Convolve},   {3, Pool},        {2, OnImages},         {2, ControlFlow},
};

}  // namespace

TestCase Generate(uint64_t seed, int most_calls) {
  std::vector<void (*)(Grower&)> urn;
  for (const Recipe& recipe : kRecipes) urn.insert(urn.end(), recipe.weight, recipe.add);
  Grower g(seed);
  const int64_t wanted = g.Between(1, most_calls);
  for (int64_t attempt = 0;
       g.call_count() == 0 || (g.call_count() < wanted && attempt < 10 * wanted); ++attempt) {
    try {
      urn[g.Between(0, std::ssize(urn) - 1)](g);
    } catch (const Grower::Refused&) {
      continue;
    }
  }
  return g.Finish();
}

}  // namespace weft::fuzz
