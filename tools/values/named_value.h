#ifndef WEFT_TOOLS_VALUES_NAMED_VALUE_H_
#define WEFT_TOOLS_VALUES_NAMED_VALUE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace weft::tools {

struct NamedValue {
  std::string name;
  HostValue value;
};

// The inputs of a call, by name.
using Feed = std::map<std::string, HostValue>;

// One entry for each input or output of a function, empty where nothing is given.
using PortValues = std::vector<std::optional<HostValue>>;

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_NAMED_VALUE_H_
