#ifndef WEFT_IR_VERIFIER_VERIFIER_H_
#define WEFT_IR_VERIFIER_VERIFIER_H_

#include "absl/status/status.h"
#include "ir/graph.h"

namespace weft {

// Checks the rules that ir/graph.h and ir/kernel.h state, and names the first node to break one.
absl::Status Verify(const Function& function);
absl::Status Verify(const Module& module);

}  // namespace weft

#endif  // WEFT_IR_VERIFIER_VERIFIER_H_
