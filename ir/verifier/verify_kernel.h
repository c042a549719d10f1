#ifndef WEFT_IR_VERIFIER_VERIFY_KERNEL_H_
#define WEFT_IR_VERIFIER_VERIFY_KERNEL_H_

#include "ir/graph.h"

namespace weft {

// Checks all of a kernel node that does not depend on the nodes around it. Throws Error.
void VerifyKernel(const Node& node);

}  // namespace weft

#endif  // WEFT_IR_VERIFIER_VERIFY_KERNEL_H_
