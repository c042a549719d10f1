#ifndef WEFT_PASSES_DEMOTE_I64_H_
#define WEFT_PASSES_DEMOTE_I64_H_

#include "passes/pass.h"

namespace weft {

// Stores i64 constants and intermediate buffers as i32, where every element is proved to fit and
// only kernels read them. Loads widen again, so arithmetic, signatures and results do not change.
void DemoteI64(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_DEMOTE_I64_H_
