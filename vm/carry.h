#ifndef WEFT_VM_CARRY_H_
#define WEFT_VM_CARRY_H_

#include <cstdint>

#include "base/tensor.h"

namespace weft::vm {

// An output that stays on its device, to be an input of the next call.
struct Carry {
  int input = 0;
  int output = 0;
  // Whether the input is what the call before gave, rather than the caller's.
  bool is_own = false;
  // The tensor's memory has room for `spare` more entries along `axis` than its shape says.
  int axis = 0;
  int64_t spare = 0;

  // A copy of such a value that is dense, on the host, and shares nothing. Throws Error.
  HostValue DenseCopy(const HostValue& value) const;
};

// The same memory, as a tensor with `more` entries along `axis`.
Tensor Lengthened(const Tensor& tensor, int axis, int64_t more);

}  // namespace weft::vm

#endif  // WEFT_VM_CARRY_H_
