#include "ops/control_flow.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "ir/analysis/symbols.h"
#include "ir/traverse.h"
#include "ops/host_values.h"

namespace weft::ops {
namespace {

// How many trips may run apart from their loop, while its state settles on a rank.
constexpr int kMostPeeledTrips = 2;

// The symbols that are bound outside a region.
class OuterSymbols {
 public:
  explicit OuterSymbols(const Values& context) {
    for (const Value& value : context) std::ranges::copy(SymbolsOf(value), Inserter());
  }

  void Add(const Expr& x) { std::ranges::copy(Collect(x, ExprKind::kSymbol), Inserter()); }

  bool Cover(const std::vector<Expr>& symbols) const {
    return std::ranges::all_of(symbols, [&](const Expr& x) { return symbols_.contains(x); });
  }

  // `type`, without the dimensions that mean nothing outside.
  Type Export(Type type) const {
    for (Expr& dim : type.shape) {
      if (dim.defined() && !Cover(Collect(dim, ExprKind::kSymbol))) dim = Expr();
    }
    return type;
  }

 private:
  std::insert_iterator<absl::flat_hash_set<Expr>> Inserter() { return {symbols_, symbols_.end()}; }

  absl::flat_hash_set<Expr> symbols_;
};

// Makes what the regions of `node` read from outside into inputs of the node, and parameters.
void Capture(Node& node) {
  Values captures;
  absl::flat_hash_set<Value> seen;
  const auto use = [&](const Values& values) {
    for (const Value& value : values) {
      if (value.defined() && !value.is_literal() && seen.insert(value).second) {
        captures.push_back(value);
      }
    }
  };
  for (const Region& region : node.regions) {
    seen.insert(region.parameters.begin(), region.parameters.end());
    for (const Node& inner : region.nodes) {
      use(inner.inputs);
      seen.insert(inner.outputs.begin(), inner.outputs.end());
    }
    use(region.results);
  }
  for (Region& region : node.regions) {
    absl::flat_hash_map<Value, Value> parameters;
    for (const Value& value : captures) {
      parameters[value] = region.parameters.emplace_back(value.type(), value.label());
    }
    const auto replace = [&](const Value& value) {
      const auto entry = parameters.find(value);
      return entry == parameters.end() ? value : entry->second;
    };
    for (Node& inner : region.nodes) MapInputs(inner, replace);
    for (Value& result : region.results) result = replace(result);
  }
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
}

// Passing a sequence that is still needed copies it, which would make a loop over its elements
// quadratic. So each builtin that reads one passes it on to the next, and the loop carries it.
void ThreadSequences(Node& loop) {
  Region& body = loop.regions[0];
  absl::flat_hash_set<Value> inside(body.parameters.begin(), body.parameters.end());
  absl::flat_hash_map<Value, Value> latest;
  const auto replace = [&](const Value& value) {
    const auto entry = latest.find(value);
    return entry == latest.end() ? value : entry->second;
  };
  for (Node& node : body.nodes) {
    const bool reads = node.kind == Node::Kind::kBuiltin &&
                       (node.name == "sequence_at" || node.name == "sequence_length");
    const Value sequence = reads ? node.inputs[0] : Value();
    if (reads && inside.insert(sequence).second) {
      loop.inputs.push_back(sequence);
      loop.outputs.emplace_back(sequence.type());
      latest[sequence] = body.parameters.emplace_back(sequence.type());
      body.results.push_back(sequence);
    }
    MapInputs(node, replace);
    if (reads) latest[sequence] = node.outputs.emplace_back(sequence.type());
    inside.insert(node.outputs.begin(), node.outputs.end());
  }
  for (Value& result : body.results) result = replace(result);
}

// A branch, or the reason why it cannot run.
struct Outcome {
  Region region;
  std::optional<Error> error;
};

Outcome BuildOutcome(Builder& b, const Expr& condition, const std::function<Values()>& build) {
  const std::string location = b.location();
  Outcome outcome;
  try {
    outcome.region = b.BuildRegion({}, [&] {
      b.Append({.kind = Node::Kind::kRequire, .exprs = {condition}});
      return build();
    });
    // That check only served to tell the builder.
    outcome.region.nodes.erase(outcome.region.nodes.begin());
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::kInternal || error.kind() == Error::Kind::kExhausted) throw;
    outcome.error = error;
  }
  b.SetLocation(location);
  return outcome;
}

bool IsListOfSizes(const Value& value) {
  return value.is_literal() && !IsFloat(value.dtype()) && value.dtype() != DType::kString &&
         value.rank() <= 1 && value.size().AsInt() <= 2 * kMaxRank;
}

// A choice between two lists of sizes stays a literal, so that what is computed from it folds.
std::optional<Value> SelectLiteral(Builder& b, const Expr& condition, const OuterSymbols& outer,
                                   const Value& x, const Value& y) {
  if (!IsListOfSizes(x) || !IsListOfSizes(y) || x.type() != y.type() ||
      !outer.Cover(SymbolsOf(x)) || !outer.Cover(SymbolsOf(y))) {
    return std::nullopt;
  }
  return b.Map(x.shape(), [&](const Indices& i) { return Select(condition, x(i), y(i)); });
}

bool LacksRank(const Type& type) { return !type.has_rank && !type.is_sequence; }

// Appends the conditional over two valid branches.
Values Merge(Builder& b, const Expr& condition, const OuterSymbols& outer, Region yes, Region no,
             PossibleTypes* possible) {
  const Values xs = std::exchange(yes.results, {});
  const Values ys = std::exchange(no.results, {});
  if (xs.size() != ys.size()) Fail("the branches have ", xs.size(), " and ", ys.size(), " outputs");
  for (size_t i = 0; i < xs.size() && possible == nullptr; ++i) {
    const bool are_tensors = xs[i].type().is_tensor() && ys[i].type().is_tensor();
    if ((are_tensors && xs[i].rank() != ys[i].rank()) ||
        (IsListOfSizes(xs[i]) && IsListOfSizes(ys[i]) && xs[i].shape() != ys[i].shape())) {
      throw NeedsBothOutcomes{condition};
    }
  }
  Node node{.kind = Node::Kind::kIf, .exprs = {condition}};
  // Sizes that are equal in each branch share a symbol.
  absl::flat_hash_map<std::pair<Expr, Expr>, Expr> symbols;
  Values results;
  for (size_t i = 0; i < xs.size(); ++i) {
    if (const auto literal = SelectLiteral(b, condition, outer, xs[i], ys[i])) {
      results.push_back(*literal);
      continue;
    }
    Type type = outer.Export(JoinTypes(xs[i].type(), ys[i].type()));
    if (possible != nullptr &&
        (LacksRank(type) || LacksRank(xs[i].type()) || LacksRank(ys[i].type()))) {
      type = {.dtype = type.dtype, .is_optional = true, .has_rank = false};
      possible->insert(possible->end(), {xs[i].type(), ys[i].type()});
    }
    for (int axis = 0; type.is_tensor() && axis < xs[i].rank(); ++axis) {
      if (type.shape[axis].defined()) continue;
      Expr& symbol = symbols[{xs[i].dim(axis), ys[i].dim(axis)}];
      if (!symbol.defined()) symbol = b.NewSymbol();
      type.shape[axis] = symbol;
    }
    results.push_back(node.outputs.emplace_back(type));
    yes.results.push_back(xs[i]);
    no.results.push_back(ys[i]);
  }
  node.regions.push_back(std::move(yes));
  node.regions.push_back(std::move(no));
  Capture(node);
  b.Append(std::move(node));
  return results;
}

using Step = std::function<Values(const Values& carried)>;

// Widens `type` to cover `next`, and returns whether it had to. A sequence that has once mixed
// ranks stays without one, so that widening ends.
bool WidenType(Type& type, const Type& next, bool& mixes_ranks) {
  Type joined = JoinTypes(type, next);
  mixes_ranks |= type.has_rank && !joined.has_rank;
  if (mixes_ranks) {
    joined.has_rank = false;
    joined.shape.clear();
  }
  return std::exchange(type, joined) != joined;
}

// While carried[0]. The body is built again until the types that it takes cover those it gives.
Values RepeatWhile(Builder& b, const Values& initial, const Values& context, const Step& step,
                   PossibleTypes* possible, int peeled = 0) {
  const std::string location = b.location();
  std::vector<Type> types;
  for (const Value& value : initial) types.push_back(value.type());
  absl::InlinedVector<bool, 8> mixes_ranks(types.size());
  Region body;
  for (bool changed = true; std::exchange(changed, false);) {
    const Values parameters = NewValues(b, types);
    bool changes_rank = false;
    body = b.BuildRegion(parameters, [&] {
      Values next = step(parameters);
      for (size_t i = 0; i < types.size(); ++i) {
        Type type = next[i].type();
        // The body may have required two spellings of a size to be equal.
        for (size_t k = 0; k < std::min(type.shape.size(), types[i].shape.size()); ++k) {
          const Expr& dim = types[i].shape[k];
          if (dim.defined() && type.shape[k].defined() &&
              b.Simplify(dim) == b.Simplify(type.shape[k])) {
            type.shape[k] = dim;
          }
        }
        changes_rank |=
            types[i].is_tensor() && type.is_tensor() && type.shape.size() != types[i].shape.size();
        changed |= WidenType(types[i], type, mixes_ranks[i]);
      }
      return next;
    });
    b.SetLocation(location);
    if (!changes_rank) continue;
    if (peeled == kMostPeeledTrips) Unsupported("the state of a loop keeps changing its rank");
    return Branch(
        b, ReadCondition(b, initial[0]), context,
        [&] { return RepeatWhile(b, step(initial), context, step, possible, peeled + 1); },
        [&] { return initial; }, possible);
  }
  Node node{.kind = Node::Kind::kLoop, .inputs = initial, .outputs = NewValues(b, types)};
  node.regions.push_back(std::move(body));
  Values outputs = node.outputs;
  ThreadSequences(node);
  Capture(node);
  b.Append(std::move(node));
  return outputs;
}

bool IsAlwaysTrue(const Value& go) {
  return !go.defined() || (go.constant() != nullptr && go.constant()->size() == 1 &&
                           go.dtype() == DType::kBool && go.constant()->Get(0).as_int() != 0);
}

// Whether to run trip number `trip`.
Value Continues(Builder& b, const Repetition& loop, const Expr& trip, const Value& go) {
  if (go.defined() && go.dtype() != DType::kBool)
    Fail("the condition is ", go.dtype(), ", not bool");
  const Expr wanted = go.defined() ? OnlyElement(b, go, "the condition") : true;
  return b.Map({},
               [&](const Indices&) { return wanted & (loop.limit ? trip < *loop.limit : true); });
}

Expr ReadCounter(Builder& b, const Value& counter) {
  if (counter.is_literal()) return Cast(DType::kIndex, counter({}));
  const Expr trip = b.NewSymbol();
  b.Append({.kind = Node::Kind::kBind, .inputs = {counter}, .exprs = {trip}});
  return trip;
}

// With no rows, a size that only the body would have known is as declared, or else 0.
Value Stack(Builder& b, const Value& rows, Type row, const std::optional<Type>& declared,
            const Expr& count) {
  const bool has_hints = declared && declared->shape.size() == row.shape.size();
  Shape if_empty = {0};
  for (size_t axis = 0; axis < row.shape.size(); ++axis) {
    const Expr& size =
        row.shape[axis].defined() || !has_hints ? row.shape[axis] : declared->shape[axis];
    if_empty.push_back(size.defined() ? size : 0);
  }
  row.shape.insert(row.shape.begin(), count);
  return CallBuiltin(b, "sequence_stack",
                     {rows, IntLiteral(static_cast<int64_t>(row.dtype)), IndexLiteral(if_empty)},
                     row);
}

}  // namespace

Expr ReadCondition(Builder& b, const Value& condition) {
  if (condition.dtype() != DType::kBool) Fail("the condition is ", condition.dtype(), ", not bool");
  if (condition.is_literal()) return OnlyElement(b, condition, "the condition");
  if (condition.size().AsInt() == 1) return Ne(b.ReadIndices(condition)[0], 0);
  const Expr element = OnlyElement(b, condition, "the condition");
  return ReadCondition(b, b.Map({}, [&](const Indices&) { return element; }));
}

bool IsKnownFrom(const Expr& condition, const Values& values) {
  return OuterSymbols(values).Cover(Collect(condition, ExprKind::kSymbol));
}

Values Branch(Builder& b, const Expr& condition, const Values& context,
              const std::function<Values()>& if_true, const std::function<Values()>& if_false,
              PossibleTypes* possible) {
  if (Proves(b.Simplify(condition))) return if_true();
  if (Proves(b.Simplify(!condition))) return if_false();
  Outcome yes = BuildOutcome(b, condition, if_true);
  Outcome no = BuildOutcome(b, !condition, if_false);
  if (yes.error && no.error) throw Error(*yes.error);
  if (yes.error || no.error) {
    b.Require(no.error ? condition : !condition, (no.error ? no : yes).error->what());
    Region& valid = (no.error ? yes : no).region;
    for (Node& node : valid.nodes) b.Append(std::move(node));
    return valid.results;
  }
  OuterSymbols outer(context);
  outer.Add(condition);
  return Merge(b, condition, outer, std::move(yes.region), std::move(no.region), possible);
}

Values BranchOnRanks(Builder& b, const Values& values, const PossibleTypes& types,
                     const Values& context, const std::function<Values(const Values&)>& rest,
                     PossibleTypes* possible) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i].defined() || !LacksRank(values[i].type())) continue;
    std::map<int64_t, Type> by_rank;
    for (const Type& type : types) {
      if (!type.is_tensor() || type.dtype != values[i].dtype()) continue;
      Type& joined = by_rank.try_emplace(std::ssize(type.shape), type).first->second;
      joined = JoinTypes(joined, OuterSymbols({}).Export(type));
    }
    if (by_rank.empty()) continue;
    const Expr rank =
        b.ReadIndices(CallBuiltin(b, "optional_rank", {values[i]}, Type{DType::kI64}))[0];
    const std::function<Values(decltype(by_rank)::iterator)> from = [&](auto entry) {
      const auto as_this = [&] {
        Values ranked = values;
        ranked[i] =
            CallBuiltin(b, "optional_get", {values[i], IntLiteral(entry->first)}, entry->second);
        return BranchOnRanks(b, ranked, types, context, rest, possible);
      };
      if (std::next(entry) == by_rank.end()) return as_this();
      return Branch(
          b, Eq(rank, entry->first), context, as_this, [&] { return from(std::next(entry)); },
          possible);
    };
    return from(by_rank.begin());
  }
  return rest(values);
}

Values Repeat(Builder& b, const Repetition& loop,
              const std::function<Trip(const Expr& trip, const Values& state)>& body) {
  const std::string location = b.location();
  Values context = loop.context;
  context.insert(context.end(), loop.state.begin(), loop.state.end());
  if (loop.limit) context.push_back(IndexLiteral({*loop.limit}));
  const OuterSymbols outer(context);
  std::vector<Type> row_types;
  bool runs_to_limit = loop.limit && IsAlwaysTrue(loop.go);
  const auto run = [&](const Expr& number, const Values& state) {
    Trip trip = body(number, state);
    b.SetLocation(location);
    runs_to_limit &= IsAlwaysTrue(trip.go);
    for (size_t i = 0; i < trip.rows.size(); ++i) {
      const Type type = outer.Export(trip.rows[i].type());
      if (i == row_types.size()) row_types.push_back(type);
      row_types[i] = JoinTypes(row_types[i], type);
      if (!row_types[i].is_tensor()) Fail("what a loop collects must be tensors of one rank");
    }
    return trip;
  };

  if (runs_to_limit && loop.limit->AsInt() == 1 && loop.stacks_rows) {
    Trip only = run(0, loop.state);
    for (const Value& row : only.rows) {
      only.state.push_back(b.Call("Unsqueeze", {row, IndexLiteral({0})}));
    }
    return only.state;
  }
  // A trial shows what the rows are.
  b.BuildRegion({}, [&] { return run(b.NewSymbol(), loop.state).rows; });
  Values carried = {Continues(b, loop, 0, loop.go), IntLiteral(0)};
  carried.insert(carried.end(), loop.state.begin(), loop.state.end());
  const auto first_row = std::ssize(carried);
  for (const Type& row : row_types) {
    carried.push_back(CallBuiltin(b, "sequence", {}, {row.dtype, Shape(row.shape.size()), true}));
  }
  carried = RepeatWhile(
      b, carried, context,
      [&](const Values& now) {
        const Expr number = ReadCounter(b, now[1]);
        const Trip trip = run(number, {now.begin() + 2, now.begin() + first_row});
        Values next = {Continues(b, loop, number + 1, trip.go),
                       Value::Symbolic(DType::kI64, {}, {number + 1})};
        next.insert(next.end(), trip.state.begin(), trip.state.end());
        for (const Value& row : trip.rows) {
          const Value& rows = now[next.size()];
          next.push_back(CallBuiltin(b, "sequence_insert", {rows, row}, rows.type()));
        }
        return next;
      },
      loop.possible);

  Values results(carried.begin() + 2, carried.begin() + first_row);
  for (size_t i = 0; i < row_types.size(); ++i) results.push_back(carried[first_row + i]);
  if (!loop.stacks_rows || row_types.empty()) return results;
  // The first stack binds a new symbol, and the others share it.
  const Expr count = runs_to_limit ? b.AsDimension(Max(*loop.limit, 0)) : b.NewSymbol();
  for (size_t i = 0; i < row_types.size(); ++i) {
    Value& rows = results[loop.state.size() + i];
    const auto declared = i < loop.declared_rows.size() ? loop.declared_rows[i] : std::nullopt;
    rows = Stack(b, rows, row_types[i], declared, count);
  }
  return results;
}

}  // namespace weft::ops
