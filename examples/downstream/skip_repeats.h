#ifndef EXAMPLE_SKIP_REPEATS_H_
#define EXAMPLE_SKIP_REPEATS_H_

#include "passes/pass.h"

namespace example {

// Makes an L1Normalize of an L1Normalize read the input of the first, which may then be dead.
void SkipRepeats(weft::Function& function, const weft::PassContext& context);

}  // namespace example

#endif  // EXAMPLE_SKIP_REPEATS_H_
