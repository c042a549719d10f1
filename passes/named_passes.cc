#include "passes/named_passes.h"

#include <string>

#include "absl/strings/str_replace.h"
#include "base/error.h"
#include "passes/attach_epilogues.h"
#include "passes/choose_layouts.h"
#include "passes/demote_i64.h"
#include "passes/eliminate_common_subexpressions.h"
#include "passes/eliminate_dead_code.h"
#include "passes/fold_constants.h"
#include "passes/fuse_tiles.h"
#include "passes/hoist_weights.h"
#include "passes/inline_maps.h"
#include "passes/keep_weights_narrow.h"
#include "passes/legalize.h"
#include "passes/merge_products.h"
#include "passes/narrow_broadcasts.h"
#include "passes/narrow_products.h"
#include "passes/pack_operands.h"
#include "passes/pack_tables.h"
#include "passes/split_appends.h"
#include "passes/split_reductions.h"
#include "passes/spread_sorts.h"
#include "passes/stream_softmax.h"
#include "passes/tie_weights.h"
#include "passes/transpose_gathers.h"
#include "passes/use_integer_products.h"
#include "passes/use_winograd.h"

namespace weft {

std::span<const NamedPass> NamedPasses() {
  static constexpr NamedPass kPasses[] = {
      {"attach_epilogues", AttachEpilogues},
      {"choose_layouts", ChooseLayouts},
      {"demote_i64", DemoteI64},
      {"eliminate_common_subexpressions", EliminateCommonSubexpressions},
      {"eliminate_dead_code", EliminateDeadCode},
      {"fold_constants", FoldConstants},
      {"fuse_tiles", FuseTiles},
      {"hoist_weights", HoistWeights},
      {"inline_maps", InlineMaps},
      {"keep_weights_narrow", KeepWeightsNarrow},
      {"legalize", Legalize},
      {"merge_products", MergeProducts},
      {"narrow_broadcasts", NarrowBroadcasts},
      {"narrow_products", NarrowProducts},
      {"pack_operands", PackOperands},
      {"pack_tables", PackTables},
      {"split_appends", SplitAppends},
      {"split_reductions", SplitReductions},
      {"spread_sorts", SpreadSorts},
      {"stream_softmax", StreamSoftmax},
      {"tie_weights", TieWeights},
      {"transpose_gathers", TransposeGathers},
      {"use_integer_products", UseIntegerProducts},
      {"use_winograd", UseWinograd},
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
