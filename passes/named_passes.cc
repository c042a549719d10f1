#include "passes/named_passes.h"

#include <string>

#include "absl/strings/str_replace.h"
#include "base/error.h"
#include "passes/eliminate_common_subexpressions.h"
#include "passes/eliminate_dead_code.h"
#include "passes/fold_constants.h"
#include "passes/legalize.h"

namespace weft {

std::span<const NamedPass> NamedPasses() {
  static constexpr NamedPass kPasses[] = {
      {"eliminate_common_subexpressions", EliminateCommonSubexpressions},
      {"eliminate_dead_code", EliminateDeadCode},
      {"fold_constants", FoldConstants},
      {"legalize", Legalize},
  };
  return kPasses;
}

Pass FindPass(std::string_view name) {
  const std::string wanted = absl::StrReplaceAll(name, {{"-", "_"}});
  std::string known;
  for (const NamedPass& pass : NamedPasses()) {
    if (pass.name == wanted) return pass.run;
    absl::StrAppend(&known, known.empty() ? "" : ", ", pass.name);
  }
  Fail("there is no pass named ", name, "; the passes are ", known);
}

}  // namespace weft
