// The builder's six primitives.

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "base/error.h"
#include "ir/axes.h"
#include "ir/builder.h"
#include "ir/traverse.h"

namespace weft {
namespace {

// Enough for any shape, list of pads or small table of constants.
constexpr int64_t kMostFoldedSteps = 2 * kMaxRank;
constexpr size_t kLargestFoldedElement = 64;

Value NewTensor(DType dtype, const Shape& shape) {
  if (dtype == DType::kIndex) Fail("a tensor cannot have elements of type index");
  for (const Expr& extent : shape) {
    if (extent.type() != DType::kIndex || extent.has_loads() || extent.has_vars() ||
        extent.bounds().upper < 0) {
      Fail(extent, " cannot be a dimension");
    }
  }
  // Catches a static size that would overflow the index algebra.
  if (const auto extents = StaticShape(shape); extents && std::ranges::count(*extents, 0) == 0) {
    int64_t size = ByteWidth(dtype);
    for (int64_t extent : *extents) {
      if (__builtin_mul_overflow(size, extent, &size)) {
        FailAs(Error::Kind::kExhausted, Type{dtype, shape}.ToString(), " is too large");
      }
    }
  }
  return Value(Type{dtype, shape});
}

Expr IdentityOf(ExprKind kind, DType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const bool has_infinity = IsFloat(type) && (BitWidth(type) > 8 || type == DType::kF8E5M2);
  switch (kind) {
    case ExprKind::kAdd:
    case ExprKind::kOr:
      return Constant(type, 0);
    case ExprKind::kMul:
      return Constant(type, 1);
    case ExprKind::kAnd:
      return Expr(Scalar::FromInt(type, -1));
    case ExprKind::kMin:
      return has_infinity ? Constant(type, kInfinity) : Expr(Scalar::Highest(type));
    case ExprKind::kMax:
      return has_infinity ? Constant(type, -kInfinity) : Expr(Scalar::Lowest(type));
    default:
      Fail("cannot reduce with ", Name(kind));
  }
}

// A stage that stores each member of its state into a new tensor of `shape`.
Stage Accumulation(Primitive primitive, const Shape& shape, const Indices& i,
                   const Reducer& reducer, const Reducer::Tuple& element) {
  Reducer::Tuple state;
  Reducer::Tuple incoming;
  for (const Expr& member : element) {
    incoming.push_back(Local(absl::StrCat("x", state.size()), member.type()));
    state.push_back(Local(absl::StrCat("acc", state.size()), member.type()));
  }
  const Reducer::Tuple identity = reducer.identity(element);
  const Reducer::Tuple combine = reducer.combine(state, incoming);
  Stage stage{.primitive = primitive, .axes = WithoutConstants(i)};
  for (size_t k = 0; k < element.size(); ++k) {
    const DType type = element[k].type();
    stage.accumulators.push_back(
        {state[k], incoming[k], Cast(type, identity[k]), element[k], Cast(type, combine[k])});
    stage.stores.push_back({NewTensor(type, shape), i, state[k]});
  }
  return stage;
}

// The results of a small Map, Reduce or Contract, if they hold no loads.
std::optional<std::vector<Value>> Fold(const Stage& stage) {
  const auto points = Product(Extents(stage.axes)).AsInt();
  const auto steps = Product(Extents(stage.inner_axes)).AsInt();
  const auto shape = StaticShape(stage.stores[0].buffer.shape());
  if (!shape || !points || !steps || *points > kMostFoldedSteps || *steps > kMostFoldedSteps ||
      *points * *steps > kMostFoldedSteps ||
      !std::ranges::all_of(LoadsOf(stage), [](const Expr& x) { return x.buffer().is_literal(); })) {
    return std::nullopt;
  }
  std::vector<std::vector<Expr>> elements(stage.stores.size());
  for (int64_t point = 0; point < *points; ++point) {
    const ExprMapper here = Substituter(AsDigitsOf(stage.axes, point));
    Substitution state;
    for (const Accumulator& member : stage.accumulators) {
      state.emplace_back(member.state, here(member.identity));
    }
    for (int64_t step = 0; step < *steps; ++step) {
      Substitution operands = state;
      for (const Accumulator& member : stage.accumulators) {
        operands.emplace_back(member.incoming,
                              Substitute(here(member.element), AsDigitsOf(stage.inner_axes, step)));
      }
      for (size_t k = 0; k < state.size(); ++k) {
        state[k].second = Substitute(stage.accumulators[k].combine, operands);
      }
    }
    for (size_t k = 0; k < elements.size(); ++k) {
      const Expr element = Substitute(here(stage.stores[k].value), state);
      if (element.has_loads() || Subexpressions({&element, 1}).size() > kLargestFoldedElement) {
        return std::nullopt;
      }
      elements[k].push_back(element);
    }
  }
  std::vector<Value> results;
  for (size_t k = 0; k < elements.size(); ++k) {
    results.push_back(Value::Symbolic(stage.stores[k].buffer.dtype(), *shape, elements[k]));
  }
  return results;
}

}  // namespace

Reducer Reducer::Of(ExprKind kind) {
  return {[=](const Tuple& element) { return Tuple{IdentityOf(kind, element[0].type())}; },
          [=](const Tuple& state, const Tuple& incoming) {
            return Tuple{Apply(kind, {state[0], incoming[0]})};
          }};
}

std::vector<Value> Builder::AppendStage(Stage stage) {
  if (stage.primitive <= Primitive::kContract) {
    if (auto literals = Fold(stage)) return *std::move(literals);
  }
  Node node = KernelNode({.stages = {std::move(stage)}}, {});
  std::vector<Value> outputs = node.outputs;
  Append(std::move(node));
  return outputs;
}

Value Builder::Map(const Shape& shape, const Element& element) {
  const Indices i = MakeAxes("i", shape);
  const Expr value = element(i);
  return AppendStage(
      {.axes = WithoutConstants(i), .stores = {{NewTensor(value.type(), shape), i, value}}})[0];
}

Value Builder::Reduce(const Shape& shape, const Shape& inner, ExprKind kind,
                      const InnerElement& element) {
  return Reduce(shape, inner, Reducer::Of(kind), [&](const Indices& i, const Indices& r) {
    return Reducer::Tuple{element(i, r)};
  })[0];
}

std::vector<Value> Builder::Reduce(const Shape& shape, const Shape& inner, const Reducer& reducer,
                                   const InnerTuple& element) {
  const Indices i = MakeAxes("i", shape);
  const Indices r = MakeAxes("r", inner);
  Stage stage = Accumulation(Primitive::kReduce, shape, i, reducer, element(i, r));
  stage.inner_axes = WithoutConstants(r);
  return AppendStage(std::move(stage));
}

Value Builder::Contract(const Shape& shape, const Shape& inner, const InnerElement& left,
                        const InnerElement& right) {
  const Indices i = MakeAxes("i", shape);
  const Indices r = MakeAxes("r", inner);
  Stage stage = Accumulation(Primitive::kContract, shape, i, Reducer::Of(ExprKind::kAdd),
                             {left(i, r) * right(i, r)});
  stage.inner_axes = WithoutConstants(r);
  return AppendStage(std::move(stage))[0];
}

Value Builder::Scan(const Shape& shape, int axis, ExprKind kind, const Element& element) {
  Indices i = MakeAxes("i", shape);
  i.at(axis) = Axis("r0", shape[axis]);
  Stage stage = Accumulation(Primitive::kScan, shape, i, Reducer::Of(kind), {element(i)});
  stage.inner_axes = WithoutConstants({i[axis]});
  std::erase(stage.axes, i[axis]);
  return AppendStage(std::move(stage))[0];
}

Value Builder::Scatter(
    const Value& initial, const Shape& parallel, const Shape& ordered,
    const std::function<void(const Indices& i, const Indices& r, Store& store)>& update) {
  Value result = NewTensor(initial.dtype(), initial.shape());
  const Indices all = MakeAxes("i", initial.shape());
  const Indices i = MakeAxes("i", parallel);
  const Indices r = MakeAxes("r", ordered);
  Store store{.buffer = result};
  update(i, r, store);
  store.value = Cast(result.dtype(), store.value);
  Append(KernelNode(
      {.stages = {{.axes = WithoutConstants(all), .stores = {{result, all, initial(all)}}},
                  {.primitive = Primitive::kScatter,
                   .axes = WithoutConstants(i),
                   .inner_axes = WithoutConstants(r),
                   .stores = {store}}}},
      {}));
  return result;
}

std::vector<Value> Builder::Serial(
    const Shape& rows, const std::vector<Type>& outputs, const std::vector<Type>& temporaries,
    const std::function<Block(const Indices& row, const std::vector<Value>& outputs,
                              const std::vector<Value>& temporaries)>& program) {
  const Indices row = MakeAxes("i", rows);
  Stage stage{.primitive = Primitive::kSerial, .axes = WithoutConstants(row)};
  std::vector<Value> results;
  results.reserve(outputs.size());
  for (const Type& type : outputs) results.push_back(NewTensor(type.dtype, type.shape));
  for (const Type& type : temporaries) stage.temporaries.emplace_back(type);
  stage.body = program(row, results, stage.temporaries);
  AppendStage(std::move(stage));
  return results;
}

}  // namespace weft
