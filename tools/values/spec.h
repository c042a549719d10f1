#ifndef WEFT_TOOLS_VALUES_SPEC_H_
#define WEFT_TOOLS_VALUES_SPEC_H_

#include <cstdint>
#include <string>
#include <vector>

#include "tools/values/named_value.h"
#include "vm/executable.h"

// Reads the values of --input and --expected_output; docs/tools.md lists their forms. Those with
// a name bind first, and the others take the remaining ports in order.

namespace weft::tools {

struct RandomOptions {
  uint64_t seed = 0;
  // What `random` makes of a dimension that the model leaves open.
  int64_t open_size = 1;
};

// Leaves missing inputs, and their types and shapes, for the call to check.
Feed ReadInputs(const std::vector<std::string>& specs, const vm::Signature& signature,
                const RandomOptions& random = {});

PortValues ReadExpectedOutputs(const std::vector<std::string>& specs,
                               const vm::Signature& signature);

// The inputs, and after them a port of unknown shape for each default that may be overridden.
std::vector<vm::Port> InputPorts(const vm::Signature& signature);

Feed ToFeed(const std::vector<vm::Port>& ports, const PortValues& values);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_SPEC_H_
