#include "ops/quantization.h"

#include <functional>
#include <string>
#include <vector>

#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

// Whether `x` is a constant with one value throughout, as the zero points of symmetric weights are.
bool IsUniform(const Value& x) {
  const Tensor* tensor = x.constant();
  if (tensor == nullptr || tensor->size() == 0 || tensor->dtype() == DType::kString) return false;
  const std::string_view bytes = tensor->bytes();
  return bytes.starts_with(bytes.substr(ByteWidth(x.dtype())));
}

// The element of `x` at `i`, under broadcasting to `shape`. Passes can see that it is uniform.
Expr ParameterAt(Builder& b, const Value& x, const Shape& shape, const Indices& i) {
  return IsUniform(x) ? x({0}) : BroadcastLoad(b, x, shape, i);
}

// Reads the scale or zero point that belongs to an element of `x`: there is one for the tensor,
// for each slice along an axis, or for each block of that axis. An absent one is zero.
Builder::Element Parameter(Builder& b, const OperatorCall& call, int input, const Value& x) {
  if (!call.has_input(input)) return [](const Indices&) { return 0; };
  const Value& parameter = call.input(input);
  const std::string what = input == 1 ? "the scale" : "the zero point";
  if (parameter.size().AsInt() == 1 || (x.rank() < 2 && !call.has("axis"))) {
    const Expr only = OnlyElement(b, parameter, what);
    return [=](const Indices&) { return only; };
  }
  const int axis = NormalizeAxis(call.Get<int64_t>("axis", 1), x.rank());
  if (call.Get<int64_t>("block_size", 0) == 0) {
    RequireRank(parameter, 1, what);
    RequireBroadcastsTo(b, parameter.shape(), {x.dim(axis)}, what);
    return
        [=, &b](const Indices& i) { return ParameterAt(b, parameter, {x.dim(axis)}, {i[axis]}); };
  }
  const int64_t block = CountAttribute(call, "block_size", 1);
  RequireShape(b, parameter, Replace(x.shape(), axis, CeilDiv(x.dim(axis), block)), what);
  return [=](const Indices& i) { return parameter(Replace(i, axis, i[axis] / block)); };
}

// The element of `type` that stands for `steps` times the scale.
Expr Quantize(DType type, const Expr& steps, const Expr& zero_point, bool saturates = true) {
  const Expr zero = Cast(steps.type(), zero_point);
  const double lowest = Scalar::Lowest(type).as_double();
  const double highest = Scalar::Highest(type).as_double();
  if (IsFloat(type)) {
    const Expr shifted = zero_point.type() == type ? steps + zero : steps;
    return Cast(type, saturates ? Clamp(shifted, lowest, highest) : shifted);
  }
  if (BitWidth(type) > 16 || steps.type() != DType::kF32) {
    return Cast(type, Clamp(Apply(ExprKind::kRound, {steps}) + zero, lowest, highest));
  }
  // Each select is one instruction, and NaN takes the lowest level.
  const Expr raised = Select(steps > lowest - zero, steps, lowest - zero);
  const Expr clamped = Select(raised < highest - zero, raised, highest - zero);
  // The sum rounds to a whole number, which it leaves in its low bits.
  constexpr double kRounder = 3 << 22;
  return Cast(type, Bitcast(DType::kI32, clamped + kRounder) + Cast(DType::kI32, zero_point));
}

// A type attribute in which 0 stands for the default.
DType OptionalType(const OperatorCall& call, std::string_view name, DType fallback) {
  return call.Get<int64_t>(name, 0) == 0 ? fallback : TypeAttribute(call, name, fallback);
}

Value QuantizeLinear(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  const DType scale_type = call.input(1).dtype();
  const DType precision =
      OptionalType(call, "precision",
                   IsFloat(scale_type) && BitWidth(scale_type) > 8 ? scale_type : DType::kF32);
  const DType type =
      OptionalType(call, "output_dtype", call.has_input(2) ? call.input(2).dtype() : DType::kU8);
  if (call.has_input(2) && call.input(2).dtype() != type) {
    Fail("the zero point is of type ", call.input(2).dtype(), ", but the output of type ", type);
  }
  const auto scale = Parameter(b, call, 1, x);
  const auto zero_point = Parameter(b, call, 2, x);
  return b.Map(x.shape(), [&](const Indices& i) {
    const Expr steps = Widen(Cast(precision, x(i)) / Cast(precision, scale(i)));
    return Quantize(type, steps, zero_point(i), Flag(call, "saturate", true));
  });
}

Value DequantizeLinear(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  if (call.has_input(2)) CommonType({x, call.input(2)});
  const DType type = OptionalType(call, "output_dtype", call.input(1).dtype());
  const auto scale = Parameter(b, call, 1, x);
  const auto zero_point = Parameter(b, call, 2, x);
  return b.Map(x.shape(), [&](const Indices& i) {
    const auto real = [](const Expr& value) { return Cast(DType::kF32, value); };
    return Cast(type, (real(x(i)) - real(zero_point(i))) * real(scale(i)));
  });
}

Values DynamicQuantizeLinear(Builder& b, const OperatorCall& call) {
  const Value& x = call.input(0);
  RequireFloat(x, "the input");
  using Tuple = Reducer::Tuple;
  // The range always includes zero.
  const Reducer range = {[](const Tuple&) { return Tuple{0, 0}; },
                         [](const Tuple& state, const Tuple& next) {
                           return Tuple{Min(state[0], next[0]), Max(state[1], next[1])};
                         }};
  const Values ends = b.Reduce({}, x.shape(), range, [&](const Indices&, const Indices& r) {
    return Tuple{Min(Widen(x(r)), 0), Max(Widen(x(r)), 0)};
  });
  const Value scale = b.Map({}, [&](const Indices&) {
    const Expr width = ends[1]({}) - ends[0]({});
    return Select(Eq(width, 0), 1, width / 255);
  });
  const Value zero_point =
      b.Map({}, [&](const Indices&) { return Quantize(DType::kU8, -ends[0]({}) / scale({}), 0); });
  return {b.Call("QuantizeLinear", {x, scale, zero_point}), scale, zero_point};
}

// `parameter`, shaped to broadcast against `rank` axes. A vector goes along `axis`.
Value Along(Builder& b, const Value& parameter, int axis, int rank) {
  if (parameter.size().AsInt() == 1) return Reshaped(b, parameter, {});
  if (parameter.rank() != 1 || rank < 2) return parameter;
  const Shape shape = Replace(Shape(rank - NormalizeAxis(axis, rank), 1), 0, parameter.dim(0));
  if (!IsUniform(parameter)) return Reshaped(b, parameter, shape);
  return Value::Constant({parameter.dtype(), *StaticShape(shape), parameter.constant()->storage()});
}

// Input `data` less its zero point, which may vary along `axis`, in the type of its products.
Value Centred(Builder& b, const OperatorCall& call, int data, int zero, int axis) {
  const Value& x = call.input(data);
  const DType type = IsFloat(x.dtype()) ? DType::kF32 : DType::kI32;
  if (!call.has_input(zero)) return Converted(b, x, type);
  const Value zero_point = Along(b, call.input(zero), axis, x.rank());
  CommonType({x, zero_point});
  RequireBroadcastsTo(b, zero_point.shape(), x.shape(), "the zero point");
  return b.Map(x.shape(), [&](const Indices& i) {
    return Cast(type, x(i)) - Cast(type, ParameterAt(b, zero_point, x.shape(), i));
  });
}

// The factor from sums of products to output steps, for the QLinear operators' common inputs.
Value ProductScale(Builder& b, const OperatorCall& call, int rank, int left_axis, int right_axis) {
  return MapBroadcast(
      b,
      {Along(b, call.input(1), left_axis, rank), Along(b, call.input(4), right_axis, rank),
       Along(b, call.input(6), left_axis, rank)},
      [](const std::vector<Expr>& s) { return Widen(s[0] * s[1] / s[2]); });
}

Value MatMulInteger(Builder& b, const OperatorCall& call) {
  return b.Call("MatMul", {Centred(b, call, 0, 2, -2), Centred(b, call, 1, 3, -1)});
}

Value QLinearMatMul(Builder& b, const OperatorCall& call) {
  Values factors = {Centred(b, call, 0, 2, -2), Centred(b, call, 3, 5, -1)};
  if (factors[0].dtype() != factors[1].dtype()) {
    for (Value& factor : factors) factor = Converted(b, factor, DType::kF32);
  }
  const Value sums = b.Call("MatMul", factors);
  return Requantize(b, sums, ProductScale(b, call, sums.rank(), -2, -1),
                    Along(b, call.input(7), -2, sums.rank()));
}

Value ConvInteger(Builder& b, const OperatorCall& call) {
  return b.Call("Conv", {Centred(b, call, 0, 2, 1), Centred(b, call, 1, 3, 0)}, call.attributes);
}

Value QLinearConv(Builder& b, const OperatorCall& call) {
  const Value sums = b.Call("Conv",
                            {Centred(b, call, 0, 2, 1), Centred(b, call, 3, 5, 0),
                             call.has_input(8) ? call.input(8) : Value()},
                            call.attributes);
  return Requantize(b, sums, ProductScale(b, call, sums.rank(), 1, 1),
                    Along(b, call.input(7), 1, sums.rank()));
}

}  // namespace

Value Requantize(Builder& b, const Value& sums, const Value& scale, const Value& zero_point) {
  RequireBroadcastsTo(b, scale.shape(), sums.shape(), "the scale");
  RequireBroadcastsTo(b, zero_point.shape(), sums.shape(), "the zero point");
  return MapBroadcast(b, {sums, scale, zero_point}, [&](const std::vector<Expr>& x) {
    return Quantize(zero_point.dtype(), Cast(x[1].type(), x[0]) * x[1], x[2]);
  });
}

Registry QuantizationOperators() {
  const std::vector<std::string> convolution = {"auto_pad",     "dilations", "group",
                                                "kernel_shape", "pads",      "strides"};
  return {
      {"ConvInteger", Define(convolution, ConvInteger)},
      {"DequantizeLinear", Define({"axis", "block_size", "output_dtype"}, DequantizeLinear)},
      {"DynamicQuantizeLinear", {{}, DynamicQuantizeLinear}},
      {"MatMulInteger", Define({}, MatMulInteger)},
      {"QLinearConv", Define(convolution, QLinearConv)},
      {"QLinearMatMul", Define({}, QLinearMatMul)},
      {"QuantizeLinear",
       Define({"axis", "block_size", "output_dtype", "precision", "saturate"}, QuantizeLinear)},
  };
}

}  // namespace weft::ops
