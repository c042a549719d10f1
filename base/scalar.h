#ifndef WEFT_BASE_SCALAR_H_
#define WEFT_BASE_SCALAR_H_

#include <cstdint>
#include <string>

#include "base/dtype.h"

namespace weft {

// One number of any element type but string. It always holds a value that its
// type can represent.
class Scalar {
 public:
  Scalar() = default;

  // These three define conversion for all of Weft. Integers wrap. Floats round
  // to nearest even, and overflow to infinity, else to NaN, else to the largest
  // value. A float becomes an integer by truncating and saturating (NaN gives
  // 0); types under 32 bits go through i32 and then wrap.
  static Scalar FromInt(DType type, int64_t value);
  static Scalar FromDouble(DType type, double value);
  Scalar To(DType type) const;

  static Scalar FromBits(DType type, uint64_t bits);
  static Scalar Read(DType type, const void* address);
  static Scalar Lowest(DType type);  // Finite.
  static Scalar Highest(DType type);

  DType type() const { return type_; }
  // For integers and bool. A u64 keeps its bits.
  int64_t as_int() const { return int_; }
  double as_double() const;
  uint64_t bits() const;
  void Write(void* address) const;

  // The shortest text that reads back exactly.
  std::string ToString() const;

 private:
  DType type_ = DType::kIndex;
  union {
    int64_t int_ = 0;
    double float_;
  };
};

}  // namespace weft

#endif  // WEFT_BASE_SCALAR_H_
