#include "importer/upgrades.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "importer/constant.h"
#include "ops/control_flow.h"
#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::importer {
namespace {

using ops::Values;

// An upgrade that only edits the node.
Rule::Import Edit(std::function<void(Builder&, OperatorCall&)> edit) {
  return [edit = std::move(edit)](Builder& b, OnnxNode& node) {
    edit(b, node.call);
    return ImportNode(b, node);
  };
}

// Removes an attribute, and returns it.
template <typename T>
T Take(OperatorCall& call, const std::string& name, T fallback) {
  T value = call.Get<T>(name, std::move(fallback));
  call.attributes.erase(name);
  return value;
}

void SetInput(OperatorCall& call, size_t k, Value value) {
  call.inputs.resize(std::max(call.inputs.size(), k + 1));
  call.inputs[k] = std::move(value);
}

// The attributes `names` became the inputs from 1 on. A float takes the type of
// input 0.
Rule::Import ToInputs(std::vector<std::string> names) {
  return Edit([names = std::move(names)](Builder&, OperatorCall& call) {
    for (size_t k = 0; k < names.size(); ++k) {
      const auto attribute = call.attributes.extract(names[k]);
      if (attribute.empty()) continue;
      const double* number = std::get_if<double>(&attribute.mapped());
      SetInput(call, k + 1,
               number != nullptr ? ops::ScalarLiteral(call.input(0).dtype(), *number)
                                 : AttributeLiteral(attribute.mapped()));
    }
  });
}

Rule::Import Rename(std::string from, std::string to) {
  return Edit([=](Builder&, OperatorCall& call) {
    if (auto attribute = call.attributes.extract(from)) call.attributes[to] = attribute.mapped();
  });
}

Value Reshape(Builder& b, const Value& x, const Shape& shape) {
  return b.Call("Reshape", {x, ops::IndexLiteral(shape)}, {{"allowzero", 1}});
}

// `x`, shaped so that NumPy's broadcasting lines it up with `other` at `axis`.
Value AlignAt(Builder& b, const Value& x, const Value& other, int64_t axis) {
  const int trailing = other.rank() - ops::NormalizeBoundary(axis, other.rank()) - x.rank();
  if (trailing <= 0) return x;
  return Reshape(b, x, ops::Join({x.shape(), Shape(trailing, 1)}));
}

void BroadcastAtAxis(Builder& b, OperatorCall& call) {
  const bool broadcasts = Take<int64_t>(call, "broadcast", 0) != 0;
  if (broadcasts && call.has("axis"))
    call.inputs[1] = AlignAt(b, call.input(1), call.input(0), call.Get<int64_t>("axis"));
  call.attributes.erase("axis");
}

void SlopePerChannel(Builder& b, OperatorCall& call) {
  if (call.input(1).rank() == 1 && call.input(0).rank() > 2)
    call.inputs[1] = AlignAt(b, call.input(1), call.input(0), 1);
}

// The softmax family once treated all axes from `axis` on as one.
Values OverFlattenedAxes(Builder& b, OnnxNode& node) {
  const Value x = node.call.input(0);
  const int axis = ops::NormalizeAxis(Take<int64_t>(node.call, "axis", x.rank() > 1), x.rank());
  node.call.inputs[0] = Reshape(
      b, x, ops::Join({ops::Before(x.shape(), axis), {Product(ops::From(x.shape(), axis))}}));
  return {Reshape(b, ImportNode(b, node)[0], x.shape())};
}

// With spatial = 0, each position in an image has statistics of its own.
Values BatchNormalization7(Builder& b, OnnxNode& node) {
  OperatorCall& call = node.call;
  const Value x = call.input(0);
  if (Take<int64_t>(call, "spatial", 1) != 0 || x.rank() <= 2 || call.input(1).rank() == 1)
    return ImportNode(b, node);
  const Shape statistics = call.input(1).shape();
  call.inputs[0] = Reshape(b, x, {x.dim(0), Product(ops::From(x.shape(), 1))});
  for (int k = 1; k < std::ssize(call.inputs); ++k)
    call.inputs[k] = Reshape(b, call.input(k), {call.input(k).size()});
  Values results = ImportNode(b, node);
  for (size_t k = 0; k < results.size(); ++k)
    results[k] = Reshape(b, results[k], k == 0 ? x.shape() : statistics);
  return results;
}

// Asking for more than one output selected training. The fourth and fifth were
// the statistics of the batch, which are the running ones at momentum 0.
Values BatchNormalization9(Builder& b, OnnxNode& node) {
  const int count = node.call.output_count;
  if (count == 1) return ImportNode(b, node);
  node.call.attributes["training_mode"] = 1;
  node.call.output_count = 3;
  Values results = ImportNode(b, node);
  if (count > 3) {
    node.call.attributes["momentum"] = 0.0;
    const Values batch = ImportNode(b, node);
    results.insert(results.end(), batch.begin() + 1, batch.end());
  }
  return results;
}

// The scale and bias had one value for each group, not for each channel.
void GroupNormalization18(Builder& b, OperatorCall& call) {
  const int64_t groups = call.Get<int64_t>("num_groups");
  const Expr channels = call.input(0).dim(1);
  const Value shape =
      ops::IndexLiteral({groups, ops::Divided(b, channels, groups, "the channels")});
  for (int k : {1, 2})
    call.inputs[k] =
        Reshape(b, b.Call("Expand", {Reshape(b, call.input(k), {groups, 1}), shape}), {channels});
}

// The target was the name of a type.
void Cast1(Builder&, OperatorCall& call) {
  static const auto& names = *new std::vector<std::string_view>{
      "FLOAT",  "UINT8", "INT8",    "UINT16", "INT16",  "INT32", "INT64",
      "STRING", "BOOL",  "FLOAT16", "DOUBLE", "UINT32", "UINT64"};
  call.attributes["to"] =
      std::ranges::find(names, ops::Choice(call, "to", names)) - names.begin() + 1;
}

// The order was a float.
void LpPool1(Builder&, OperatorCall& call) {
  const double p = Take<double>(call, "p", 2);
  const Scalar whole = Scalar::FromDouble(DType::kI64, p);
  if (whole.as_double() != p) Unsupported("attribute 'p' must be a whole number, not ", p);
  call.attributes["p"] = whole.as_int();
}

// It took one number of repeats and one axis.
void Tile1(Builder& b, OperatorCall& call) {
  const int rank = call.input(0).rank();
  const auto read = [&](int k, std::string_view what) {
    return ops::ReadIndex(b, ops::Converted(b, call.input(k), DType::kI64), what);
  };
  const Expr count = read(1, "the repeats");
  const ops::Axes axes(b, {read(2, "the axis")}, rank);
  Shape repeats;
  for (int axis = 0; axis < rank; ++axis) repeats.push_back(axes.Lookup(axis, {count}, 1));
  call.inputs = {call.input(0), ops::IndexLiteral(repeats)};
}

// It took no region, and mapped coordinates in one way only.
void Resize10(Builder&, OperatorCall& call) {
  call.inputs = {call.input(0), Value(), call.input(1)};
  call.attributes["coordinate_transformation_mode"] = "asymmetric";
  call.attributes["nearest_mode"] = "simple";
}

Values Upsample(Builder& b, OnnxNode& node) {
  OperatorCall& call = node.call;
  if (call.has("height_scale")) {
    call.attributes["scales"] = std::vector<double>{1, 1, Take<double>(call, "height_scale", 1),
                                                    Take<double>(call, "width_scale", 1)};
  }
  if (const auto scales = call.attributes.extract("scales"))
    SetInput(call, 1, AttributeLiteral(scales.mapped()));
  if (call.Get<std::string>("mode", "") == "bilinear") call.attributes["mode"] = "linear";
  Resize10(b, call);
  return b.CallAll("Resize", call);
}

// The mask had the type of the input.
Values Dropout7(Builder& b, OnnxNode& node) {
  node.call.attributes.erase("is_test");
  Values results = ImportNode(b, node);
  if (results.size() > 1) results[1] = ops::Converted(b, results[1], results[0].dtype());
  return results;
}

// The axis was an attribute, with another default.
void Dft17(Builder&, OperatorCall& call) {
  SetInput(call, 2, ops::IndexLiteral({Take<int64_t>(call, "axis", 1)}));
}

// Without axes, the rank of the result depends on which sizes are 1.
Values SqueezeByOutcome(Builder& b, OnnxNode& node) {
  const OperatorCall& call = node.call;
  if (call.has_input(1) && call.input(1).size().AsInt() != 0) return ImportNode(b, node);
  ops::RequireRankAtLeast(call.input(0), 0, "the input");
  Shape kept;
  for (const Expr& size : call.input(0).shape()) {
    const Expr is_one = Eq(size, 1);
    if (Proves(b.Simplify(!is_one))) {
      kept.push_back(size);
    } else if (!Proves(b.Simplify(is_one))) {
      throw ops::NeedsBothOutcomes{is_one};
    }
  }
  RequireOnly(node, {});
  return {Reshape(b, call.input(0), kept)};
}

Rule::Import Ignore(std::string attribute) {
  return Edit([=](Builder&, OperatorCall& call) { call.attributes.erase(attribute); });
}

Rule::Import Defaults(Attributes defaults) {
  return Edit([=](Builder&, OperatorCall& call) {
    call.attributes.insert(defaults.begin(), defaults.end());
  });
}

// An operator that binds no symbol stays whole, so a target can still choose its algorithm.
void BindK(Builder& b, OperatorCall& call) {
  SetInput(call, 1, ops::IndexLiteral({ops::ReadSize(b, call.input(1), "k")}));
}

}  // namespace

std::vector<Rule> UpgradeRules() {
  std::vector<Rule> rules = {
      {"BatchNormalization", 7, Ignore("is_test")},
      {"BatchNormalization", 9, BatchNormalization7},
      {"BatchNormalization", 14, BatchNormalization9},
      {"Cast", 6, Edit(Cast1)},
      {"Clip", 11, ToInputs({"min", "max"})},
      {"Concat", 4, Defaults({{"axis", 1}})},
      {"DFT", 20, Edit(Dft17)},
      {"Dropout", 10, Dropout7},
      {"Dropout", 12, Ignore("ratio")},
      {"Gemm", 7, Ignore("broadcast")},
      {"GlobalLpPool", 2, Edit(LpPool1)},
      {"GroupNormalization", 21, Edit(GroupNormalization18)},
      {"LpPool", 2, Edit(LpPool1)},
      {"PRelu", 7, Edit(SlopePerChannel)},
      {"Pad", 2, Rename("paddings", "pads")},
      {"Pad", 11, ToInputs({"pads", "value"})},
      {"ReduceSum", 13, ToInputs({"axes"})},
      {"Reshape", 5, ToInputs({"shape"})},
      {"Resize", 11, Edit(Resize10)},
      {"Resize", 19, Defaults({{"whole_lengths", 1}})},
      {"RoiAlign", 16, Defaults({{"coordinate_transformation_mode", "output_half_pixel"}})},
      {"Selu", 6, Defaults({{"alpha", 1.6732}, {"gamma", 1.0507}})},
      {"Slice", 10, ToInputs({"starts", "ends", "axes"})},
      {"Split", 13, ToInputs({"split"})},
      {"Squeeze", 13, ToInputs({"axes"})},
      {"Squeeze", kEveryVersion, SqueezeByOutcome},
      {"Tile", 6, Edit(Tile1)},
      {"TopK", 10, ToInputs({"k"})},
      {"TopK", kEveryVersion, Edit(BindK)},
      {"Unsqueeze", 13, ToInputs({"axes"})},
      {"Upsample", kEveryVersion, Upsample},
  };
  const auto add = [&](std::initializer_list<const char*> names, int before,
                       const Rule::Import& import) {
    for (const char* name : names) rules.push_back({name, before, import});
  };
  add({"Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"}, 7,
      Edit(BroadcastAtAxis));
  add({"Hardmax", "LogSoftmax", "Softmax"}, 13, OverFlattenedAxes);
  add({"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
       "ReduceMin", "ReduceProd", "ReduceSumSquare"},
      18, ToInputs({"axes"}));
  return rules;
}

}  // namespace weft::importer
