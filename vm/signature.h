#ifndef WEFT_VM_SIGNATURE_H_
#define WEFT_VM_SIGNATURE_H_

#include <span>
#include <string>

#include "base/tensor.h"
#include "vm/executable.h"

namespace weft::vm {

// The place in `signatures` of the function `name`, or of the only one if that is empty.
int FunctionIndex(std::span<const Signature> signatures, const std::string& name);

// Fails unless there is one input for each port, of its kind, element type, rank and fixed sizes.
void CheckInputs(const Signature& signature, std::span<const HostValue> inputs);

}  // namespace weft::vm

#endif  // WEFT_VM_SIGNATURE_H_
