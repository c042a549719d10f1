#ifndef WEFT_COMPILER_SIGNATURE_OF_H_
#define WEFT_COMPILER_SIGNATURE_OF_H_

#include "ir/graph.h"
#include "vm/executable.h"

namespace weft {

// How callers see `function`.
vm::Signature SignatureOf(const Function& function);

}  // namespace weft

#endif  // WEFT_COMPILER_SIGNATURE_OF_H_
