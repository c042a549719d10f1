#ifndef WEFT_IR_TEXT_PARSER_H_
#define WEFT_IR_TEXT_PARSER_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/registry.h"

namespace weft {

// Reads the text form that docs/ir.md describes, and verifies the result. Errors start with
// "file_name:line:column".
absl::StatusOr<Module> ParseModule(std::string_view text, std::string_view file_name,
                                   const Registry& registry);

}  // namespace weft

#endif  // WEFT_IR_TEXT_PARSER_H_
