#include "tools/fuzz/grower.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"

namespace weft::fuzz {
namespace {

constexpr int64_t kMostInputElements = 6000;
constexpr int64_t kMostOperandElements = 40'000;

int64_t ElementCount(const Ints& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

bool Includes(Types types, DType dtype) {
  if (types == Types::kAny) return true;
  if (IsFloat(dtype)) return types == Types::kFloat || types == Types::kNumber;
  if (IsInteger(dtype)) return types == Types::kInteger || types == Types::kNumber;
  return types == (dtype == DType::kBool ? Types::kBool : Types::kString);
}

Names NamesOf(const std::vector<Operand>& operands) {
  Names names;
  for (const Operand& operand : operands) names.push_back(operand.name);
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

}  // namespace

Grower::Grower(uint64_t seed)
    : generator_(seed),
      dynamic_share_(OneOf({0.0, 0.3, 0.7})),
      has_specials_(Chance(0.15)),
      float_type_(Chance(0.85) ? DType::kF32 : OneOf({DType::kF16, DType::kF64})) {}

int64_t Grower::Between(int64_t lowest, int64_t highest) {
  if (highest < lowest) throw Refused();
  return lowest + static_cast<int64_t>(generator_() % (highest - lowest + 1));
}

bool Grower::Chance(double probability) { return Between(0, 9999) < probability * 10000; }

Ints Grower::Permutation(int64_t size) {
  Ints order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 1; i < size; ++i) std::swap(order[i], order[Between(0, i)]);
  return order;
}

// Empty, degenerate, small, and on either side of the widths of vectors and tiles.
int64_t Grower::Extent() {
  if (Chance(0.02)) return 0;
  if (Chance(0.17)) return 1;
  return Chance(0.6) ? Between(2, 7) : OneOf({8, 9, 12, 15, 16, 17, 24, 32, 33, 48, 64, 70, 130});
}

int64_t Grower::Axis(const Operand& x) { return Between(-x.rank(), x.rank() - 1); }

Ints Grower::SomeAxes(int rank) {
  Ints axes = Permutation(rank);
  axes.resize(Between(std::min(rank, 1), rank));
  for (int64_t& axis : axes) axis -= Chance(0.3) ? rank : 0;
  return axes;
}

DType Grower::Type(Types types) {
  using enum DType;
  if (Includes(types, kF32) && (types == Types::kFloat || Chance(0.75))) return float_type_;
  if (types == Types::kBool || (types == Types::kAny && Chance(0.2))) return kBool;
  if (types == Types::kString || (types == Types::kAny && Chance(0.1))) return kString;
  return OneOf({kI64, kI64, kI32, kI32, kI8, kU8, kI16, kU16, kU32, kU64});
}

Tensor Grower::RandomTensor(DType dtype, const Ints& shape, bool with_specials) {
  if (ElementCount(shape) > kMostOperandElements) throw Refused();
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  if (dtype == DType::kString) {
    for (std::string& text : std::span(tensor.data<std::string>(), tensor.size())) {
      text = OneOf({"", "a", "A", "b a", " Banana  bread ", "7", "-12"});
    }
    return tensor;
  }
  const bool positive = Chance(0.2) || IsUnsigned(dtype) || dtype == DType::kBool;
  // A small range makes ties, and the largest fills a byte.
  const int64_t range = dtype == DType::kBool ? 1 : OneOf({4, 32, 100, 255});
  for (int64_t i = 0; i < tensor.size(); ++i) {
    double value = static_cast<double>(Between(positive ? 0 : -range, range));
    if (IsFloat(dtype)) value *= 2.0 / static_cast<double>(range);
    if (IsFloat(dtype) && with_specials && Chance(0.03)) value = OneOf({NAN, INFINITY, -INFINITY});
    tensor.Set(i, Scalar::FromDouble(dtype, value));
  }
  return tensor;
}

Operand Grower::Get(const std::string& name) const { return {reference_.values().at(name), name}; }

Operand Grower::Add(const char* prefix, const Tensor& value) {
  const std::string name = absl::StrCat(prefix, name_count_++);
  reference_.Define(name, value);
  return {value, name};
}

Operand Grower::NewInput(DType dtype, const Ints& shape) {
  Operand input = Add("x", RandomTensor(dtype, shape, has_specials_));
  Names& names = test_.dimension_names[input.name];
  for (int64_t extent : shape) {
    const bool dynamic = is_dynamic_.try_emplace(extent, Chance(dynamic_share_)).first->second;
    names.push_back(!dynamic ? "" : Chance(0.15) ? "?" : absl::StrCat("n", extent));
  }
  operands_.push_back(input.name);
  return input;
}

Operand Grower::NewConstant(const Tensor& value) {
  Operand constant = Add("c", value);
  test_.constants.insert(constant.name);
  return constant;
}

Operand Grower::Pick(Types types, int lowest_rank, int highest_rank) {
  for (size_t i = operands_.size(); i-- > 0;) {
    Operand x = Get(operands_[i]);
    const bool fits =
        Includes(types, x.dtype()) && x.rank() >= lowest_rank && x.rank() <= highest_rank;
    if (fits && Chance(0.8)) return x;
  }
  Ints shape(Between(lowest_rank, std::max(lowest_rank, std::min(highest_rank, 4))));
  do {
    for (int64_t& extent : shape) extent = Extent();
  } while (ElementCount(shape) > kMostInputElements);
  return NewInput(Type(types), shape);
}

Operand Grower::Shaped(DType dtype, const Ints& shape) {
  for (size_t i = operands_.size(); i-- > 0;) {
    Operand x = Get(operands_[i]);
    if (x.dtype() == dtype && x.shape() == shape && Chance(0.4)) return x;
  }
  if (Chance(0.6)) return NewInput(dtype, shape);
  return NewConstant(RandomTensor(dtype, shape, has_specials_ && Chance(0.3)));
}

Operand Grower::Broadcasting(DType dtype, Ints shape, bool may_widen) {
  if (Chance(0.4)) return Shaped(dtype, shape);
  shape.erase(shape.begin(), shape.begin() + Between(0, std::ssize(shape)));
  for (int64_t& extent : shape) {
    if (Chance(0.3)) extent = extent == 1 && may_widen ? Extent() : 1;
  }
  return Shaped(dtype, shape);
}

Operand Grower::Weight(DType dtype, const Ints& shape) {
  return Chance(0.75) ? NewConstant(RandomTensor(dtype, shape, false)) : Shaped(dtype, shape);
}

Operand Grower::Given(const Tensor& value) {
  return Chance(0.85) ? NewConstant(value) : Add("g", value);
}

Operand Grower::Given(const Ints& values) {
  return Given(Tensor::FromInts(DType::kI64, {std::ssize(values)}, values));
}

Operand Grower::Number(DType dtype, double value) {
  return Given(Tensor::FromDoubles(dtype, {}, {value}));
}

Operand Grower::Constant(const Ints& values) {
  return NewConstant(Tensor::FromInts(DType::kI64, {std::ssize(values)}, values));
}

Operand Grower::Indices(const Ints& shape, int64_t lowest, int64_t highest, DType dtype) {
  if (ElementCount(shape) > kMostOperandElements) throw Refused();
  Ints values(ElementCount(shape));
  for (int64_t& value : values) value = Between(lowest, highest);
  const Tensor indices = Tensor::FromInts(dtype, shape, values);
  return Chance(0.5) ? NewConstant(indices) : Add("g", indices);
}

Operand Grower::Inexact(DType dtype, const Ints& shape, double lowest, double highest) {
  constexpr int64_t kSteps = 100'003;
  if (ElementCount(shape) > kMostOperandElements) throw Refused();
  std::vector<double> values(ElementCount(shape));
  for (double& value : values) {
    value = std::lerp(lowest, highest, static_cast<double>(Between(1, kSteps)) / kSteps);
  }
  Operand numbers = Given(Tensor::FromDoubles(dtype, shape, values));
  reference_.Blur(numbers.name);
  return numbers;
}

Operand Grower::Private(const std::string& op, const std::vector<Operand>& inputs,
                        const std::string& attributes) {
  const std::string name = absl::StrCat("p", name_count_++);
  private_calls_[name] = {op, attributes, NamesOf(inputs), {name}};
  return {Tensor(), name};
}

void Grower::AdoptPrivateCalls(Call& call, const Names& inputs) {
  for (const std::string& name : inputs) {
    const auto entry = private_calls_.extract(name);
    if (entry.empty()) continue;
    const Names& read = entry.mapped().inputs;
    AdoptPrivateCalls(call, read);
    call.captures.insert(call.captures.end(), read.begin(), read.end());
    call.private_calls.push_back(entry.mapped());
  }
}

std::vector<Operand> Grower::EmitAll(const std::string& op, const std::vector<Operand>& inputs,
                                     const std::string& attributes, int output_count,
                                     const std::vector<Operand>& captures) {
  Call call{op, attributes, NamesOf(inputs), {}, NamesOf(captures)};
  AdoptPrivateCalls(call, call.inputs);
  for (int i = 0; i < output_count; ++i) call.outputs.push_back(absl::StrCat("t", name_count_++));
  if (!reference_.Evaluate(call, test_.constants)) throw Refused();
  operands_.insert(operands_.end(), call.outputs.rbegin(), call.outputs.rend());
  test_.calls.push_back(call);
  std::vector<Operand> outputs;
  for (const std::string& name : call.outputs) outputs.push_back(Get(name));
  return outputs;
}

Operand Grower::Emit(const std::string& op, const std::vector<Operand>& inputs,
                     const std::string& attributes, int output_count,
                     const std::vector<Operand>& captures) {
  return EmitAll(op, inputs, attributes, output_count, captures)[0];
}

void Grower::TryOtherSizes() {
  std::map<int64_t, int64_t> sizes;
  for (const auto& [size, dynamic] : is_dynamic_)
    sizes[size] = dynamic && Chance(0.6) ? Extent() : size;
  Reference other = reference_;
  for (const std::string& name : InputsOf(test_)) {
    if (!test_.dimension_names.contains(name)) continue;
    Ints shape = Get(name).shape();
    for (int64_t& extent : shape) extent = sizes.at(extent);
    if (ElementCount(shape) > kMostInputElements) return;
    other.Define(name, RandomTensor(Get(name).dtype(), shape, has_specials_));
  }
  const auto evaluate = [&](const Call& call) { return other.Evaluate(call, test_.constants); };
  if (std::ranges::all_of(test_.calls, evaluate)) test_.data_sets.push_back(other.values());
}

TestCase Grower::Finish() {
  std::set<std::string> read;
  for (const Call& call : test_.calls) {
    read.insert(call.inputs.begin(), call.inputs.end());
    read.insert(call.captures.begin(), call.captures.end());
  }
  for (const Call& call : test_.calls) {
    for (const std::string& name : call.outputs) {
      if (!read.contains(name) || Chance(0.08)) test_.outputs.push_back(name);
    }
  }
  test_.data_sets = {reference_.values()};
  for (int attempt = 0; attempt < 2 && dynamic_share_ > 0; ++attempt) TryOtherSizes();
  return test_;
}

}  // namespace weft::fuzz
