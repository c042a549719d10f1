// The builder's bookkeeping: operator calls, requirements, symbols and regions.

#include "ir/builder.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "base/error.h"
#include "base/message.h"
#include "ir/traverse.h"

namespace weft {
namespace {

constexpr std::string_view kSymbolPrefix = "$";
constexpr size_t kLargestDimensionNodes = 24;
constexpr int64_t kMostIndices = 1 << 16;

size_t Complexity(const Expr& x) {
  return x.is(ExprKind::kConstant) ? 0 : Subexpressions({&x, 1}).size();
}

bool IsCheck(const Node& node) {
  return node.kind == Node::Kind::kRequire || node.kind == Node::Kind::kAssume;
}

// What is known at one point of a function.
struct Facts {
  absl::flat_hash_set<Expr> required;
  absl::flat_hash_map<Expr, Expr> equalities;  // No right side holds a left side.
  absl::flat_hash_set<Expr> in_right_sides;
  absl::flat_hash_map<Value, std::vector<Expr>> indices;
  absl::flat_hash_map<Expr, Expr> dimensions;

  // Its time follows the size of `x`, not the number of equalities.
  Expr Rewrite(const Expr& x) const {
    if (equalities.empty()) return x;
    Substitution relevant;
    for (const Expr& part : Subexpressions({&x, 1})) {
      if (const auto found = equalities.find(part); found != equalities.end()) {
        relevant.emplace_back(*found);
      }
    }
    return Substitute(x, relevant);
  }

  void Equate(const Expr& complex, const Expr& simple) {
    std::vector<Expr> right_sides = {simple};
    if (in_right_sides.contains(complex)) {
      const ExprMapper replace = Substituter({{complex, simple}});
      for (auto& [from, to] : equalities) right_sides.push_back(to = replace(to));
    }
    for (const Expr& part : Subexpressions(right_sides)) in_right_sides.insert(part);
    equalities.emplace(complex, simple);
  }
};

}  // namespace

struct Builder::State {
  const Registry& registry;
  Mode mode;
  bool assume_shapes;
  std::string location;
  std::vector<Node> nodes;
  Facts facts;
  int64_t next_symbol = 0;

  std::string NewName() { return absl::StrCat(kSymbolPrefix, next_symbol++); }
};

Builder::Builder(const Registry& registry, Mode mode, bool assume_shapes)
    : state_(new State{registry, mode, assume_shapes}) {}
Builder::~Builder() = default;

const Registry& Builder::registry() const { return state_->registry; }
void Builder::SetLocation(std::string location) { state_->location = std::move(location); }
const std::string& Builder::location() const { return state_->location; }

void Builder::Append(Node node) {
  if (node.locations.empty() && !location().empty()) node.locations = {location()};
  if (IsCheck(node)) state_->facts.required.insert(node.exprs[0]);
  state_->nodes.push_back(std::move(node));
}

Value Builder::Call(const std::string& name, std::vector<Value> inputs, Attributes attributes) {
  return CallAll(name, {std::move(inputs), std::move(attributes)})[0];
}

std::vector<Value> Builder::CallAll(const std::string& name, const OperatorCall& call) {
  const auto found = registry().find(name);
  if (found == registry().end()) Unsupported("unsupported operator ", name);
  for (const auto& [attribute, value] : call.attributes) {
    if (std::ranges::count(found->second.attributes, attribute) == 0) {
      Unsupported(name, " has no attribute ", attribute);
    }
  }
  std::vector<Node>& nodes = state_->nodes;
  const auto first = std::ssize(nodes);
  const Mode mode = std::exchange(state_->mode, Mode::kExpandOperators);
  const absl::Cleanup restore = [&] { state_->mode = mode; };
  std::vector<Value> results = found->second.define(*this, call);
  if (std::ssize(results) < call.output_count) {
    Fail(name, " has ", results.size(), " outputs, not ", call.output_count);
  }
  results.resize(call.output_count);
  if (mode == Mode::kExpandOperators) return results;

  // The expansion shrinks to its checks and one named node, unless later nodes need more of it.
  const std::span expansion(nodes.begin() + first, nodes.end());
  const auto is_plain = [](const Node& node) {
    return IsCheck(node) || node.kind == Node::Kind::kKernel;
  };
  if (!std::ranges::all_of(expansion, is_plain)) return results;
  const bool computes = !std::ranges::all_of(expansion, IsCheck) &&
                        !std::ranges::all_of(results, [](const Value& result) {
                          return !result.defined() || result.is_literal();
                        });
  nodes.erase(std::remove_if(nodes.begin() + first, nodes.end(), std::not_fn(IsCheck)),
              nodes.end());
  if (!computes) return results;
  Node node{.name = name, .inputs = call.inputs, .attributes = call.attributes};
  for (Value& result : results) {
    node.outputs.emplace_back(result.defined() ? result.type() : Type{});
    if (result.defined() && !result.is_literal()) result = node.outputs.back();
  }
  Append(std::move(node));
  return results;
}

Expr Builder::Simplify(const Expr& x) const {
  const Facts& facts = state_->facts;
  if (x.is(ExprKind::kConstant)) return x;
  if (facts.required.contains(x)) return true;
  const Expr simpler = facts.Rewrite(x);
  return facts.required.contains(simpler) ? true : simpler;
}

void Builder::Require(const Expr& condition, const std::string& message,
                      std::vector<Expr> arguments) {
  if (condition.type() != DType::kBool || condition.has_loads() || condition.has_vars()) {
    Fail("a requirement must be a bool of symbols, not ", condition);
  }
  if (condition.AsInt() == 0) Fail(FillMessage(message, arguments));
  if (Proves(Simplify(condition))) return;
  arguments.insert(arguments.begin(), condition);
  Append({.kind = Node::Kind::kRequire, .name = message, .exprs = std::move(arguments)});
}

Expr Builder::RequireEqual(const Expr& a, const Expr& b, const std::string& what) {
  Require(Eq(a, b), absl::StrCat(what, " differ: {} and {}"), {a, b});
  Expr simple = Simplify(a);
  Expr complex = Simplify(b);
  if (Complexity(complex) < Complexity(simple)) std::swap(simple, complex);
  if (simple != complex && !complex.is(ExprKind::kConstant)) state_->facts.Equate(complex, simple);
  return simple;
}

bool Builder::Assume(const Expr& condition, const std::string& message,
                     std::vector<Expr> arguments) {
  const Expr simplified = Simplify(condition);
  if (simplified.is(ExprKind::kConstant) || !state_->assume_shapes) return Proves(simplified);
  arguments.insert(arguments.begin(), condition);
  Append({.kind = Node::Kind::kAssume, .name = message, .exprs = std::move(arguments)});
  return true;
}

std::vector<Expr> Builder::ReadIndices(const Value& tensor) {
  const auto count = tensor.size().AsInt();
  if (!tensor.type().is_tensor() ||
      (!IsInteger(tensor.dtype()) && tensor.dtype() != DType::kBool)) {
    Fail("expected integers, not ", tensor.type().ToString());
  }
  if (!count || (*count > kMostIndices && !tensor.is_literal())) {
    Unsupported("sizes or axes cannot come from ", tensor.type().ToString(),
                ", whose length is not small and fixed");
  }
  std::vector<Expr> indices;
  if (tensor.is_literal() || count == 0) {
    for (int64_t i = 0; i < *count; ++i) {
      const Expr index = Cast(DType::kIndex, tensor(Unflatten(tensor.shape(), i)));
      // Arithmetic on sizes is taken not to overflow.
      const bool may_be_huge = index.is(ExprKind::kConstant) || index.is(ExprKind::kCast);
      indices.push_back(may_be_huge ? Clamp(index, -kMaxSymbolMagnitude, kMaxSymbolMagnitude)
                                    : Simplify(index));
    }
    return indices;
  }
  const auto known = state_->facts.indices.find(tensor);
  if (known != state_->facts.indices.end()) return known->second;
  for (int64_t i = 0; i < *count; ++i) indices.push_back(SignedSymbol(state_->NewName()));
  const Value source =
      tensor.dtype() == DType::kI64
          ? tensor
          : Map(tensor.shape(), [&](const Indices& i) { return Cast(DType::kI64, tensor(i)); });
  Append({.kind = Node::Kind::kBind, .inputs = {source}, .exprs = indices});
  state_->facts.indices.emplace(tensor, indices);
  return indices;
}

Expr Builder::AsDimension(const Expr& x) {
  Expr size = Simplify(x);
  Require(size >= 0, "a dimension is negative: {}", {size});
  if (size.bounds().lower >= 0 && Complexity(size) <= kLargestDimensionNodes) return size;
  const auto [entry, is_new] = state_->facts.dimensions.try_emplace(size);
  if (is_new) {
    entry->second = NewSymbol();
    Append({.kind = Node::Kind::kBind,
            .inputs = {Value::Symbolic(DType::kI64, {}, {size})},
            .exprs = {entry->second}});
  }
  return entry->second;
}

Expr Builder::NewSymbol() { return SizeSymbol(state_->NewName()); }

void Builder::ReserveSymbols(const Region& region) {
  const auto reserve = [&](const std::vector<Expr>& exprs) {
    for (const Expr& x : exprs) {
      int64_t number = 0;
      if (x.defined() && x.is(ExprKind::kSymbol) && x.name().starts_with(kSymbolPrefix) &&
          absl::SimpleAtoi(x.name().substr(kSymbolPrefix.size()), &number) &&
          number < kMaxSymbolMagnitude) {
        state_->next_symbol = std::max(state_->next_symbol, number + 1);
      }
    }
  };
  for (const Value& parameter : region.parameters) reserve(parameter.shape());
  for (const Node& node : region.nodes) {
    reserve(node.exprs);
    for (const Value& output : node.outputs) reserve(output.shape());
    for (const Region& inner : node.regions) ReserveSymbols(inner);
  }
}

Region Builder::BuildRegion(std::vector<Value> parameters,
                            const std::function<std::vector<Value>()>& build) {
  Region region{.parameters = std::move(parameters)};
  ReserveSymbols(region);
  std::vector<Node> outer_nodes = std::exchange(state_->nodes, {});
  Facts outer_facts = state_->facts;
  const absl::Cleanup restore = [&] {
    state_->nodes = std::move(outer_nodes);
    state_->facts = std::move(outer_facts);
  };
  region.results = build();
  region.nodes = std::move(state_->nodes);
  return region;
}

}  // namespace weft
