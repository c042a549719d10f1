#ifndef WEFT_IR_BUILDER_H_
#define WEFT_IR_BUILDER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "ir/graph.h"
#include "ir/kernel.h"
#include "ir/registry.h"
#include "ir/value.h"

namespace weft {

// How the states of a reduction merge. See Accumulator for the laws.
struct Reducer {
  using Tuple = std::vector<Expr>;
  std::function<Tuple(const Tuple& element)> identity;  // Takes only types from `element`.
  std::function<Tuple(const Tuple& state, const Tuple& incoming)> combine;

  // For kAdd, kMul, kMin, kMax, kAnd and kOr.
  static Reducer Of(ExprKind kind);
};

// Appends nodes to a function. Operators are defined by calling it. Small
// results that depend only on literals come back as literals, which is how
// arithmetic on shapes folds. Methods throw Error.
class Builder {
 public:
  enum class Mode : uint8_t {
    // Records operators by name, and runs their definitions only to infer
    // types. One that binds a
    // symbol, or needs regions or builtins, is expanded all the same.
    kKeepOperators,
    kExpandOperators,
  };

  using Element = std::function<Expr(const Indices& i)>;
  using InnerElement = std::function<Expr(const Indices& i, const Indices& r)>;
  using InnerTuple = std::function<Reducer::Tuple(const Indices& i, const Indices& r)>;

  // `registry` must outlive the builder. Without `assume_shapes`, Assume
  // declines.
  explicit Builder(const Registry& registry, Mode mode = Mode::kKeepOperators,
                   bool assume_shapes = true);
  ~Builder();

  const Registry& registry() const;

  // Later nodes, and the messages of their checks, carry this place.
  void SetLocation(std::string location);
  const std::string& location() const;

  // The first output, or all the outputs, of a registered operator.
  Value Call(const std::string& name, std::vector<Value> inputs, Attributes attributes = {});
  std::vector<Value> CallAll(const std::string& name, const OperatorCall& call);

  // The primitives. `i` indexes the result, which has `shape`, and `r` ranges
  // over `inner`. Accumulation happens in the type of the element, so widen
  // that first.
  Value Map(const Shape& shape, const Element& element);
  Value Reduce(const Shape& shape, const Shape& inner, ExprKind kind, const InnerElement& element);
  std::vector<Value> Reduce(const Shape& shape, const Shape& inner, const Reducer& reducer,
                            const InnerTuple& element);
  // The sum of left * right.
  Value Contract(const Shape& shape, const Shape& inner, const InnerElement& left,
                 const InnerElement& right);
  // The inclusive prefixes along `axis`.
  Value Scan(const Shape& shape, int axis, ExprKind kind, const Element& element);
  // A copy of `initial`, after one store for each point of `parallel` and, in
  // order, of `ordered`. `update` fills in the store, and may read its buffer.
  // Stores at different points of `parallel` must not collide.
  Value Scatter(
      const Value& initial, const Shape& parallel, const Shape& ordered,
      const std::function<void(const Indices& i, const Indices& r, Store& store)>& update);
  // Runs a program for each of `rows`. Between them, the runs write all of the
  // outputs.
  std::vector<Value> Serial(
      const Shape& rows, const std::vector<Type>& outputs, const std::vector<Type>& temporaries,
      const std::function<Block(const Indices& row, const std::vector<Value>& outputs,
                                const std::vector<Value>& temporaries)>& program);

  // Fails now if `condition`, which depends only on symbols, is known to be
  // false, and otherwise checks it at run time. `message` has a "{}" for each
  // of `arguments`.
  void Require(const Expr& condition, const std::string& message, std::vector<Expr> arguments = {});
  // Requires a == b, and returns the simpler. `what` names them, as in "the
  // inner dimensions".
  Expr RequireEqual(const Expr& a, const Expr& b, const std::string& what);
  // Returns whether the caller may rely on `condition`, which nearly every
  // valid call meets.
  bool Assume(const Expr& condition, const std::string& message, std::vector<Expr> arguments = {});
  // `x`, simplified by what has been required.
  Expr Simplify(const Expr& x) const;

  // The elements of a small integer or bool tensor of static shape, as
  // expressions of type index within kMaxSymbolMagnitude. Binds symbols unless
  // it is a literal.
  std::vector<Expr> ReadIndices(const Value& tensor);
  // `x` as a dimension: required not to be negative, and bound to a symbol if
  // it is large or its sign is not evident.
  Expr AsDimension(const Expr& x);
  // A size symbol that no other part of the function uses, for a dimension that
  // a node binds.
  Expr NewSymbol();
  // Keeps NewSymbol from colliding with the symbols of an existing function.
  void ReserveSymbols(const Region& region);

  void Append(Node node);
  // Collects what `build` appends into a region, with its results. What it
  // requires stays inside.
  Region BuildRegion(std::vector<Value> parameters,
                     const std::function<std::vector<Value>()>& build);

 private:
  struct State;
  std::vector<Value> AppendStage(Stage stage);

  std::unique_ptr<State> state_;
};

}  // namespace weft

#endif  // WEFT_IR_BUILDER_H_
