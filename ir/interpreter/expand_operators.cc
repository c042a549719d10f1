#include "ir/interpreter/expand_operators.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "ir/builder.h"

namespace weft {
namespace {

// The checks of an operator stand before it as nodes of their own. The builder learns them as they
// are appended, and so does not repeat them when the definition runs again.
Region Expand(Builder& builder, Region region) {
  absl::flat_hash_map<Value, Value> replacements;
  const auto replace = [&](const Value& value) {
    const auto entry = replacements.find(value);
    return entry == replacements.end() ? value : entry->second;
  };
  return builder.BuildRegion(region.parameters, [&] {
    for (Node& node : region.nodes) {
      MapInputs(node, replace);
      if (node.kind != Node::Kind::kOperator) {
        for (Region& inner : node.regions) inner = Expand(builder, std::move(inner));
        builder.SetLocation("");
        builder.Append(std::move(node));
        continue;
      }
      const std::string location = absl::StrJoin(node.locations, ", ");
      builder.SetLocation(location);
      const OperatorCall call{node.inputs, node.attributes, static_cast<int>(node.outputs.size())};
      const std::vector<Value> results =
          WithContext(location, [&] { return builder.CallAll(node.name, call); });
      for (size_t i = 0; i < results.size(); ++i) replacements[node.outputs[i]] = results[i];
    }
    for (Value& result : region.results) result = replace(result);
    return region.results;
  });
}

}  // namespace

void ExpandOperators(Function& function, const Registry& registry, bool assume_shapes) {
  Builder builder(registry, Builder::Mode::kExpandOperators, assume_shapes);
  builder.ReserveSymbols(function.body);
  function.body = Expand(builder, std::move(function.body));
}

}  // namespace weft
