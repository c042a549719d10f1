#ifndef WEFT_OPS_ATTENTION_H_
#define WEFT_OPS_ATTENTION_H_

#include <functional>

#include "ir/builder.h"
#include "ir/registry.h"
#include "ir/value.h"

namespace weft::ops {

// Attention and RotaryEmbedding.
Registry AttentionOperators();

// From [batch, sequence, heads * size] to [batch, heads, sequence, size], and back.
Value SplitHeads(Builder& b, const Value& x, const Expr& heads);
Value MergeHeads(Builder& b, const Value& x);

// Rotates pairs among the leading features of split heads, by angles whose cosines and sines
// broadcast to [batch, sequence, pairs]. A pair is two neighbours, or else one from each half.
Value RotatePairs(Builder& b, const Value& x, const Value& cosines, const Value& sines,
                  bool interleaves);

struct AttentionOptions {
  double scale = 0;                  // Zero stands for 1 / sqrt(head size).
  double softcap = 0;                // Zero stands for none.
  DType softmax_type = DType::kF32;  // At least.
  // Masks or biases the score at [batch, head, query, key].
  std::function<Expr(const Expr& score, const Indices& i)> adjust;
};

// The result, in the type of the queries, and the steps on the way to it.
struct Attended {
  Value scores;
  Value capped;
  Value adjusted;
  Value probabilities;
  Value output;
};

// Scaled dot-product attention over split heads. Consecutive query heads may share a key head.
Attended Attend(Builder& b, const Value& queries, const Value& keys, const Value& values,
                const AttentionOptions& options);

}  // namespace weft::ops

#endif  // WEFT_OPS_ATTENTION_H_
