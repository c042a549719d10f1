#ifndef WEFT_IMPORTER_RULE_H_
#define WEFT_IMPORTER_RULE_H_

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/builder.h"
#include "ir/registry.h"
#include "ir/value.h"

// Rules import the nodes that are not simply calls of the registry: older
// versions of operators, and operators with graphs or types as attributes. They
// see no protobuf.

namespace weft::importer {

// A graph attribute.
struct Subgraph {
  // The declared types, where there are any. They are only hints: unknown
  // dimensions are undefined, and `has_rank` may be false even for a tensor.
  std::vector<std::optional<Type>> input_types;
  std::vector<std::optional<Type>> output_types;
  // The values of enclosing graphs that it reads, literals included.
  std::vector<Value> captures;
  // Appends its nodes to the builder and returns its outputs. `captures` stand
  // for those above. It may be called any number of times while the rule runs.
  std::function<std::vector<Value>(const std::vector<Value>& inputs,
                                   const std::vector<Value>& captures)>
      import;
};

struct OnnxNode {
  std::string name;  // As the registry would have it.
  int version = 0;   // The opset of its domain.
  OperatorCall call;
  std::map<std::string, Subgraph> graphs;
  std::map<std::string, Type> types;  // Hints, as in Subgraph.
  // For a rule that branches; see ops::PossibleTypes.
  std::vector<Type>* possible_types = nullptr;
};

inline constexpr int kEveryVersion = std::numeric_limits<int>::max();

struct Rule {
  using Import = std::function<std::vector<Value>(Builder&, OnnxNode&)>;

  std::string name;
  int before;  // It applies to the opsets below this one.
  // Gets the node with `before` as its version. An upgrade rewrites it to that
  // form and hands it to ImportNode. Any other rule calls RequireOnly.
  Import import;
};

// Applies the node's earliest rule, or if none is left, calls the registry.
std::vector<Value> ImportNode(Builder& b, OnnxNode& node);

// Whether a rule or the registry has the operator.
bool CanImport(const Registry& registry, const std::string& name, int version);

// Fails if the node has an attribute, of any kind, other than these.
void RequireOnly(const OnnxNode& node, const std::vector<std::string>& attributes);

}  // namespace weft::importer

#endif  // WEFT_IMPORTER_RULE_H_
