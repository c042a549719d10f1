#ifndef WEFT_TOOLS_VALUES_NPZ_H_
#define WEFT_TOOLS_VALUES_NPZ_H_

#include <string>
#include <string_view>
#include <vector>

#include "tools/values/named_value.h"

namespace weft::tools {

// Reads what numpy.savez and numpy.savez_compressed write, in the archive's order.
std::vector<NamedValue> ParseNpz(std::string_view bytes);

// Requires tensors. A name that repeats is stored once.
std::string SerializeNpz(const std::vector<NamedValue>& values);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_NPZ_H_
