#ifndef WEFT_PASSES_SPLIT_APPENDS_H_
#define WEFT_PASSES_SPLIT_APPENDS_H_

#include "passes/pass.h"

namespace weft {

// Where a result starts with a parameter along one axis, as a cache that grows by Concat does, cuts
// its Map into two stages: a plain copy of that part, and the rest. A call that keeps the result in
// the parameter's memory can then skip the first.
void SplitAppends(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_SPLIT_APPENDS_H_
