#ifndef WEFT_IR_GRAPH_H_
#define WEFT_IR_GRAPH_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "ir/expr.h"
#include "ir/kernel.h"
#include "ir/value.h"

// The graph level: functions of nodes in SSA form, which run in order.
//
// Symbols are global to a function. One is bound by a kBind, or by first
// appearing as a whole dimension of a parameter, or of an output of a kIf,
// kLoop or kBuiltin. In a function's own parameters, any later appearance is an
// assumption that is checked on entry.

namespace weft {

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, Tensor>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node;

// Sees literals and enclosing symbols, but no value other than its parameters
// and its own.
struct Region {
  std::vector<Value> parameters;
  std::vector<Node> nodes;
  std::vector<Value> results;  // May repeat, or be parameters or literals.
};

struct Node {
  enum class Kind : uint8_t {
    // The registry's operator `name`. Absent optional inputs are undefined
    // values.
    kOperator,
    // `kernel`. The inputs and outputs follow from it; see KernelNode.
    kKernel,
    // Fails unless exprs[0]. `name` is the message, with a "{}" for each
    // further expression.
    kRequire,
    // As kRequire, for what a valid call may break: the variant without
    // assumptions then serves.
    kAssume,
    // Binds the symbols `exprs` to the elements of the i64 tensor inputs[0],
    // each clamped to
    // kMaxSymbolMagnitude.
    kBind,
    // Runs regions[0] on `inputs` if exprs[0], else regions[1].
    kIf,
    // `inputs` are the carried values, as many as `outputs`, and then the
    // captures. The first is a
    // bool scalar: while it is true, regions[0] maps `inputs` to the next
    // carried values.
    kLoop,
    // The host function `name`, for strings, sequences and optionals.
    kBuiltin,
  };

  Kind kind = Kind::kOperator;
  std::string name;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  Attributes attributes;
  std::vector<Expr> exprs;
  Kernel kernel;
  std::vector<Region> regions;
  // Where it came from, as messages show it: one place, or several after
  // fusion.
  std::vector<std::string> locations;
};

struct Function {
  std::string name = "main";
  Region body;
  // What callers bind by. Names of results may repeat.
  std::vector<std::string> parameter_names;
  std::vector<std::string> result_names;
  // Inputs with a default that was compiled as a constant. Giving one needs
  // another compilation.
  std::vector<std::string> default_names;
};

struct Module {
  std::vector<Function> functions;
  std::map<std::string, std::string> metadata;
};

Node KernelNode(Kernel kernel, std::vector<std::string> locations);

// Recomputes a kernel node's inputs and outputs, after a change to its kernel.
void Refresh(Node& node);

// Replaces each value that `node` reads by one of the same rank and element
// type.
void MapInputs(Node& node, const std::function<Value(const Value&)>& map);

// Calls `visit` on `region` and on all those inside it, innermost first.
void ForEachRegion(Region& region, const std::function<void(Region&)>& visit);

}  // namespace weft

#endif  // WEFT_IR_GRAPH_H_
