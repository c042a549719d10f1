#ifndef WEFT_IR_BYTE_PAIRS_H_
#define WEFT_IR_BYTE_PAIRS_H_

#include <cstdlib>

namespace weft {

// A target whose dot length is 2 multiplies u8 by i8 more quickly than it does i16, but sums
// neighbouring products in 16 bits. Whether that can saturate for these two i8.
inline bool CanSaturate(int first, int second) { return std::abs(first + second) > 128; }

}  // namespace weft

#endif  // WEFT_IR_BYTE_PAIRS_H_
