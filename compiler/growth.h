#ifndef WEFT_COMPILER_GROWTH_H_
#define WEFT_COMPILER_GROWTH_H_

#include <vector>

#include "ir/expr.h"
#include "ir/graph.h"
#include "ir/value.h"

// Results that extend a parameter, and may do so in its memory. Both buffers have a capacity along
// one axis, of which the tensor fills the start. For an ordinary call it fills all.

namespace weft {

struct Growth {
  int input = 0;  // Places in the signature.
  int output = 0;
  int axis = 0;
  // A symbol that the VM binds to the room after the input's end, or to -1 if the caller takes the
  // result, which must then be dense.
  Expr spare;
  Value source;    // The input's whole buffer. Kernels read it in place of the parameter.
  Expr in_place;   // Whether the result's buffer is `source`.
  Expr new_spare;  // The room after the result's end.
};

// Finds the kernels that SplitAppends makes, and gives capacities to their parameters and results.
// That leaves `function` fit only for emission. In place, nothing that the parameter holds is
// written, so a call may fail at any point.
std::vector<Growth> MakeRoomForGrowth(Function& function);

}  // namespace weft

#endif  // WEFT_COMPILER_GROWTH_H_
