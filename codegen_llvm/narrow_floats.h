#ifndef WEFT_CODEGEN_LLVM_NARROW_FLOATS_H_
#define WEFT_CODEGEN_LLVM_NARROW_FLOATS_H_

#include "base/dtype.h"
#include "ir/expr.h"

// Conversions between f32 and the narrower floats as branch-free bit manipulation. They agree with
// Scalar::To. A narrow float is given as its bits, in a u32.

namespace weft::codegen {

Expr DecodeFloat(DType type, const Expr& bits);
Expr EncodeFloat(DType type, const Expr& value);

}  // namespace weft::codegen

#endif  // WEFT_CODEGEN_LLVM_NARROW_FLOATS_H_
