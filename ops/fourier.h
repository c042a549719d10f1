#ifndef WEFT_OPS_FOURIER_H_
#define WEFT_OPS_FOURIER_H_

#include "ir/registry.h"

namespace weft::ops {

// Fourier transforms and mel filters.
Registry FourierOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_FOURIER_H_
