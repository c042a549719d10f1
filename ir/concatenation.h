#ifndef WEFT_IR_CONCATENATION_H_
#define WEFT_IR_CONCATENATION_H_

#include <cstddef>
#include <vector>

#include "ir/kernel.h"

namespace weft {

// Cuts a Map where its masks change, until no part has more than `most_sources` masked loads. Any
// other stage stays whole.
std::vector<Stage> CutConcatenation(const Stage& stage, size_t most_sources);

}  // namespace weft

#endif  // WEFT_IR_CONCATENATION_H_
