#ifndef WEFT_IR_STREAMED_SOFTMAX_H_
#define WEFT_IR_STREAMED_SOFTMAX_H_

#include <vector>

#include "ir/expr.h"
#include "ir/kernel.h"

// The reduction that weighs values by the softmax of their scores in one pass. Its state is the
// highest score so far, and two sums that are rescaled whenever that rises.

namespace weft {

enum StreamedMember : uint8_t {
  kPeak,      // Its elements are the scores, none of which may be NaN or infinity.
  kTotal,     // The sum of exp(score - peak) * element. An element is 1, or NaN to spoil it.
  kWeighted,  // The same, with the values as its elements.
};

// Takes f32 elements.
std::vector<Accumulator> StreamedSoftmax(const Expr& score, const Expr& unit, const Expr& value);
bool IsStreamedSoftmax(const Stage& stage);

// exp(score - peak), but 0 where both are -inf.
Expr SoftmaxWeight(const Expr& score, const Expr& peak);

}  // namespace weft

#endif  // WEFT_IR_STREAMED_SOFTMAX_H_
