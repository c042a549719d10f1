#ifndef WEFT_OPS_SAMPLING_H_
#define WEFT_OPS_SAMPLING_H_

#include "ir/registry.h"

namespace weft::ops {

// Operators that read an image at places given by data: grids, regions and offsets.
Registry SamplingOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_SAMPLING_H_
