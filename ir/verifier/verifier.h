#ifndef WEFT_IR_VERIFIER_VERIFIER_H_
#define WEFT_IR_VERIFIER_VERIFIER_H_

#include "absl/status/status.h"
#include "ir/graph.h"

namespace weft {

// Checks the rules that ir/graph.h and ir/kernel.h state, and names the first node to break one.
absl::Status Verify(const Function& function);
absl::Status Verify(const Module& module);

// Whether a value of type `source` may stand where `target` is declared. Sizes that are not both
// constants pass, since they may be equal by facts that only the builder knew.
bool MayFlow(const Type& source, const Type& target);

}  // namespace weft

#endif  // WEFT_IR_VERIFIER_VERIFIER_H_
