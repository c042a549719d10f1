#ifndef WEFT_OPS_GENERATOR_H_
#define WEFT_OPS_GENERATOR_H_

#include "ir/registry.h"

namespace weft::ops {

// Tensors made from shapes and scalars.
Registry GeneratorOperators();

}  // namespace weft::ops

#endif  // WEFT_OPS_GENERATOR_H_
