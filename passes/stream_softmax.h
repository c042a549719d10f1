#ifndef WEFT_PASSES_STREAM_SOFTMAX_H_
#define WEFT_PASSES_STREAM_SOFTMAX_H_

#include "passes/pass.h"

namespace weft {

// Where a Contract's result only passes through a softmax into another Contract, as in attention,
// makes them one tiled kernel: a row of scores, then a StreamedSoftmax over it. A target that
// streams softmax never stores the scores. Non-finite values land where they would have, also
// behind a guard that turns NaN into 0. It leaves the replaced stages for dead-code elimination.
void StreamSoftmax(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_STREAM_SOFTMAX_H_
