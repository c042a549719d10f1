#ifndef WEFT_PASSES_SPREAD_SORTS_H_
#define WEFT_PASSES_SPREAD_SORTS_H_

#include "passes/pass.h"

namespace weft {

// On a target with many threads, replaces each TopK operator, which gives a row to one thread, by
// one with the same results that gives each element its own. It must precede legalization.
void SpreadSorts(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_SPREAD_SORTS_H_
