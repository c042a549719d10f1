#ifndef WEFT_OPS_CONVOLUTION_H_
#define WEFT_OPS_CONVOLUTION_H_

#include "ir/registry.h"

namespace weft::ops {

// Convolution.
Registry ConvolutionOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_CONVOLUTION_H_
