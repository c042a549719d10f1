#ifndef WEFT_CODEGEN_LLVM_MATH_H_
#define WEFT_CODEGEN_LLVM_MATH_H_

#include <optional>

#include "ir/expr.h"

namespace weft::codegen {

// A function of f32 as branch-free arithmetic, which serves any number of lanes.
struct InlineMath {
  Expr value;
  Expr out_of_range = false;  // Where `value` is wrong, and the C library must answer.
};

// For exp (within 3 ulp; results under 1.7e-38 become zero), log (2 ulp), sin and cos (2 ulp), tanh
// and erf (7 ulp; exactly 1 in the limit), and a square or cube. Otherwise nothing.
std::optional<InlineMath> ExpandMath(const Expr& call);

}  // namespace weft::codegen

#endif  // WEFT_CODEGEN_LLVM_MATH_H_
