#ifndef WEFT_CODEGEN_CPU_REUSE_SCRATCH_H_
#define WEFT_CODEGEN_CPU_REUSE_SCRATCH_H_

#include "ir/kernel.h"

namespace weft::cpu {

// Has each Map of a tiled kernel overwrite a scratch buffer that it is the last to read, and reads
// element for element. A softmax then keeps one copy of its scores in cache instead of three.
Kernel ReuseScratch(Kernel kernel);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_REUSE_SCRATCH_H_
