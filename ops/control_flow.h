#ifndef WEFT_OPS_CONTROL_FLOW_H_
#define WEFT_OPS_CONTROL_FLOW_H_

#include <functional>
#include <optional>
#include <vector>

#include "ir/builder.h"
#include "ops/definition.h"

// Builds conditionals and loops from functions that may use any value in reach. Those become the
// regions' captures. The functions may run more than once.
//
// A result keeps a dimension that is in terms of the symbols of `context`, a list of values from
// outside. Any other becomes a new symbol.

namespace weft::ops {

// Thrown where a result's rank, or its length as a list of sizes, depends on a condition. Whoever
// builds the nodes that follow must build them once for each outcome, and start again from the node
// that threw. It is not an Error, so that it passes their handlers unchanged.
struct NeedsBothOutcomes {
  Expr condition;
};

// The element of a bool tensor that has only one, as an expression of symbols.
Expr ReadCondition(Builder& b, const Value& condition);

// Whether `condition` can be evaluated wherever `values` can be used.
bool IsKnownFrom(const Expr& condition, const Values& values);

// Where one of these is given, nothing throws NeedsBothOutcomes. A result whose rank depends on a
// condition is then an optional without a rank, and the types that it may have are added here.
using PossibleTypes = std::vector<Type>;

// Only the branch that is taken needs to be valid: the error of the other becomes a check.
Values Branch(Builder& b, const Expr& condition, const Values& context,
              const std::function<Values()>& if_true, const std::function<Values()>& if_false,
              PossibleTypes* possible = nullptr);

// Builds `rest` once for each way to give ranks to the `values` that lack one, which must then be
// among `types`.
Values BranchOnRanks(Builder& b, const Values& values, const PossibleTypes& types,
                     const Values& context, const std::function<Values(const Values&)>& rest,
                     PossibleTypes* possible);

struct Trip {
  Values state;
  Values rows;  // Collected from every trip.
  Value go;     // A bool that ends the loop if false. May be absent.
};

struct Repetition {
  std::optional<Expr> limit;
  Value go;  // Whether to start. May be absent.
  Values state;
  Values context;
  bool stacks_rows = true;  // Along a new first axis. Otherwise they stay sequences.
  PossibleTypes* possible = nullptr;
  // Hints for the types of the rows, which only matter if there are no trips.
  std::vector<std::optional<Type>> declared_rows;
};

// Returns the last state, then the rows. The state may change its shape from trip to trip.
Values Repeat(Builder& b, const Repetition& loop,
              const std::function<Trip(const Expr& trip, const Values& state)>& body);

}  // namespace weft::ops

#endif  // WEFT_OPS_CONTROL_FLOW_H_
