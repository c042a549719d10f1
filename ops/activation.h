#ifndef WEFT_OPS_ACTIVATION_H_
#define WEFT_OPS_ACTIVATION_H_

#include "ir/registry.h"

namespace weft::ops {

// The activation functions of neural networks.
Registry ActivationOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_ACTIVATION_H_
