#ifndef WEFT_IR_BIT_FIELDS_H_
#define WEFT_IR_BIT_FIELDS_H_

#include "ir/expr.h"

// Unsigned numbers of 2, 4 or 8 bits that share an i32 word. Number n lies in byte n % 4, so one
// shift and one mask leave four neighbours in the four bytes, ready for a dot product.

namespace weft {

inline Expr FieldShift(const Expr& n, int bits) {
  return Cast(DType::kI32, n % 4 * 8 + n / 4 * bits);
}

inline Expr ReadField(const Expr& word, const Expr& n, int bits) {
  return (word >> FieldShift(n, bits)) & ((1 << bits) - 1);
}

// Numbers 4 * quad to 4 * quad + 3, a byte each.
inline Expr ReadQuad(const Expr& word, int quad, int bits) {
  return bits == 8 ? word : (word >> (quad * bits)) & (((1 << bits) - 1) * 0x01010101);
}

}  // namespace weft

#endif  // WEFT_IR_BIT_FIELDS_H_
