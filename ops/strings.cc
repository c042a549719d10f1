#include "ops/strings.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/broadcast.h"
#include "ops/definition.h"
#include "ops/host_values.h"

namespace weft::ops {
namespace {

using Strings = std::vector<std::string>;
using Definition = std::function<Values(Builder&, const OperatorCall&)>;

bool HoldsStrings(const Value& x) {
  return x.defined() && x.type().is_tensor() && x.dtype() == DType::kString;
}

const Value& StringInput(const OperatorCall& call, int i) {
  const Value& x = call.input(i);
  if (!HoldsStrings(x)) Fail("input ", i, " must hold strings, not ", x.type().ToString());
  return x;
}

Value StringLiteral(const Strings& strings) {
  const Tensor tensor = Tensor::Uninitialized(DType::kString, {std::ssize(strings)});
  std::ranges::copy(strings, tensor.data<std::string>());
  return Value::Constant(tensor);
}

Value StringConcat(Builder& b, const OperatorCall& call) {
  Values sides = {StringInput(call, 0), StringInput(call, 1)};
  const Shape shape = BroadcastShapes(b, {sides[0].shape(), sides[1].shape()});
  for (Value& side : sides) {
    if (side.shape() != shape) side = b.Call("Expand", {side, IndexLiteral(shape)});
  }
  return CallBuiltin(b, "string_concat", sides, {DType::kString, shape});
}

Value RegexFullMatch(Builder& b, const OperatorCall& call) {
  const Value& x = StringInput(call, 0);
  return CallBuiltin(b, "string_full_match",
                     {x, StringLiteral({call.Get<std::string>("pattern", "")})},
                     {DType::kBool, x.shape()});
}

Values StringSplit(Builder& b, const OperatorCall& call) {
  const Value& x = StringInput(call, 0);
  return CallBuiltin(
      b, "string_split",
      {x, StringLiteral({call.Get<std::string>("delimiter", "")}),
       IntLiteral(call.Get<int64_t>("maxsplit", -1))},
      std::vector<Type>{{DType::kString, Join({x.shape(), {Expr()}})}, {DType::kI64, x.shape()}});
}

// The locale is ignored: letters change case by Unicode's own rules.
Value StringNormalizer(Builder& b, const OperatorCall& call) {
  const Value& x = StringInput(call, 0);
  if (x.rank() != 1) {
    RequireRank(x, 2, "an input that is not a vector");
    b.RequireEqual(x.dim(0), 1, "the rows of the input and the one row allowed");
  }
  return CallBuiltin(
      b, "string_normalize",
      {x, StringLiteral(call.Get<Strings>("stopwords", {})),
       IntLiteral(Flag(call, "is_case_sensitive")),
       StringLiteral({Choice(call, "case_change_action", {"NONE", "LOWER", "UPPER"})})},
      {DType::kString, Replace(Shape(x.rank(), 1), -1, {})});
}

Value Convert(Builder& b, const Value& x, DType type) {
  if (type == x.dtype()) return x;
  if (type == DType::kString) return CallBuiltin(b, "string_format", {x}, {type, x.shape()});
  return CallBuiltin(b, "string_parse", {x, IntLiteral(static_cast<int64_t>(type))},
                     {type, x.shape()});
}

// Strings become the narrow floats through f32, so that the numeric definition saturates them.
Values CastStrings(Builder& b, OperatorCall call, const Definition& numeric) {
  const Value x = call.input(0);
  const DType type =
      call.has_input(1) ? call.input(1).dtype() : TypeAttribute(call, "to", x.dtype());
  if (!HoldsStrings(x) && type != DType::kString) return numeric(b, call);
  if (!IsFloat(type) || BitWidth(type) > 8) return {Convert(b, x, type)};
  call.inputs[0] = Convert(b, x, DType::kF32);
  return numeric(b, call);
}

Values CountStrings(Builder& b, OperatorCall call, const Definition& numeric) {
  if (!HoldsStrings(call.input(0))) return numeric(b, call);
  const Strings pool = call.Get<Strings>("pool_strings");
  Strings sorted = pool;
  std::ranges::sort(sorted);
  Ints numbers;
  for (const std::string& word : pool) {
    numbers.push_back(std::ranges::lower_bound(sorted, word) - sorted.begin() + 1);
  }
  call.attributes.erase("pool_strings");
  call.attributes["pool_int64s"] = numbers;
  call.inputs[0] = CallBuiltin(b, "string_find", {call.input(0), StringLiteral(sorted)},
                               {DType::kI64, call.input(0).shape()});
  return numeric(b, call);
}

// How an operator treats the numbers that stand for its strings. 0 is always the empty string.
struct Treatment {
  std::string_view name;
  bool compares = false;
  int string_outputs = 1;  // How many of its first outputs hold strings.
};

constexpr int kAll = std::numeric_limits<int>::max();
constexpr Treatment kTreatments[] = {
    {"Compress"},
    {"Concat"},
    {"DepthToSpace"},
    {"Equal", true, 0},
    {"Expand"},
    {"Flatten"},
    {"Gather"},
    {"GatherElements"},
    {"GatherND"},
    {"GridSample"},
    {"NonZero", true, 0},
    {"OneHot"},
    {"Pad"},
    {"Reshape"},
    {"Resize"},
    {"ReverseSequence"},
    {"Scatter"},
    {"ScatterElements"},
    {"ScatterND"},
    {"Slice"},
    {"SpaceToDepth"},
    {"Split", false, kAll},
    {"Squeeze"},
    {"TensorScatter"},
    {"Tile"},
    {"Transpose"},
    {"Trilu"},
    {"Unique", true},
    {"Unsqueeze"},
    {"Where"},
};

// Whether the call would do arithmetic on its elements.
bool Computes(std::string_view name, const OperatorCall& call) {
  if (name == "Resize") return call.Get<std::string>("mode", "nearest") != "nearest";
  if (name == "GridSample") return call.Get<std::string>("mode", "linear") != "nearest";
  return call.Get<std::string>("reduction", "none") != "none";
}

Values OnNumbers(Builder& b, OperatorCall call, const Definition& numeric,
                 const Treatment& treatment) {
  Values tables;
  std::ranges::copy_if(call.inputs, std::back_inserter(tables), HoldsStrings);
  if (tables.empty()) return numeric(b, call);
  if (Computes(treatment.name, call)) Fail("strings can be neither reduced nor interpolated");
  Values numbers;
  if (treatment.compares) {
    std::vector<Type> types = {{DType::kString, {Expr()}}};
    for (const Value& table : tables) types.push_back({DType::kI64, table.shape()});
    numbers = CallBuiltin(b, "string_ranks", tables, types);
    tables = {numbers[0]};
    numbers.erase(numbers.begin());
  } else {
    Expr first = 1;
    for (const Value& table : tables) {
      numbers.push_back(b.Map(table.shape(), [&](const Indices& i) {
        return Cast(DType::kI64, first + FlatOffset(table.shape(), i));
      }));
      first = first + table.size();
    }
  }
  auto next = numbers.begin();
  for (Value& input : call.inputs) {
    if (HoldsStrings(input)) input = *next++;
  }
  Values results = numeric(b, call);
  for (int i = 0; i < std::min<int64_t>(treatment.string_outputs, std::ssize(results)); ++i) {
    Values inputs = {results[i]};
    inputs.insert(inputs.end(), tables.begin(), tables.end());
    results[i] = CallBuiltin(b, "string_lookup", inputs, {DType::kString, results[i].shape()});
  }
  return results;
}

// Replaces a definition by `wrapper`, which gets it after the builder and the call.
template <typename Wrapper, typename... Extra>
void Wrap(Registry& registry, std::string_view name, Wrapper wrapper, Extra... extra) {
  const auto entry = registry.find(name);
  if (entry == registry.end()) return;
  entry->second.define = [=, numeric = entry->second.define](Builder& b, const OperatorCall& call) {
    return wrapper(b, call, numeric, extra...);
  };
}

}  // namespace

Registry StringOperators() {
  return {
      {"RegexFullMatch", Define({"pattern"}, RegexFullMatch)},
      {"StringConcat", Define({}, StringConcat)},
      {"StringNormalizer",
       Define({"case_change_action", "is_case_sensitive", "locale", "stopwords"},
              StringNormalizer)},
      {"StringSplit", {{"delimiter", "maxsplit"}, StringSplit}},
  };
}

void AcceptStrings(Registry& registry) {
  for (const Treatment& treatment : kTreatments)
    Wrap(registry, treatment.name, OnNumbers, treatment);
  Wrap(registry, "Cast", CastStrings);
  Wrap(registry, "CastLike", CastStrings);
  Wrap(registry, "TfIdfVectorizer", CountStrings);
}

}  // namespace weft::ops
