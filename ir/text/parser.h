#ifndef WEFT_IR_TEXT_PARSER_H_
#define WEFT_IR_TEXT_PARSER_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/registry.h"

namespace weft {

struct ParseOptions {
  bool assume_shapes = true;  // For operators without types.
  // Types for inputs, by name, that narrow the declared ones. An undefined dimension stays open.
  std::map<std::string, Type> input_types;
  // Sizes for the symbols of parameters.
  std::map<std::string, int64_t> dimensions;
  bool allow_unknown_dimensions = false;
  // Gives functions that have only parameters. One that needs a type is a tensor without a rank.
  bool inputs_only = false;
  // Makes "file:line:column" the location of a node that has no other.
  bool locates_calls = false;
};

// Reads the text form that docs/ir.md describes, and verifies the result. Errors start with
// "file_name:line:column".
absl::StatusOr<Module> ParseModule(std::string_view text, std::string_view file_name,
                                   const Registry& registry, const ParseOptions& options = {});

}  // namespace weft

#endif  // WEFT_IR_TEXT_PARSER_H_
