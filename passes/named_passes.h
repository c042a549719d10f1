#ifndef WEFT_PASSES_NAMED_PASSES_H_
#define WEFT_PASSES_NAMED_PASSES_H_

#include <span>
#include <string_view>

#include "passes/pass.h"

namespace weft {

struct NamedPass {
  std::string_view name;  // That of its file.
  Pass run;
};

std::span<const NamedPass> NamedPasses();

// The words of `name` may be joined by - or _. Fails, listing the passes, if there is no such one.
Pass FindPass(std::string_view name);

}  // namespace weft

#endif  // WEFT_PASSES_NAMED_PASSES_H_
