#ifndef WEFT_PASSES_WINOGRAD_ALGORITHMS_H_
#define WEFT_PASSES_WINOGRAD_ALGORITHMS_H_

#include <cstdint>
#include <vector>

#include "ir/expr.h"

namespace weft::winograd {

using Line = std::vector<Expr>;

// F(outputs, 3): the three one-dimensional transforms.
struct Algorithm {
  int outputs;
  Line (*input)(const Line&);
  Line (*filter)(const Line&);
  Line (*output)(const Line&);
  // Applied along both axes, they give this multiple of the result.
  int64_t multiple = 1;

  int inputs() const { return outputs + 2; }
  Expr DivideByMultiple(const Expr& result) const;
};

std::vector<Algorithm> ForFloats();

// Those that are exact with operands in i16 and sums in i32, given the largest magnitudes of an
// input, of a weight, and of a result.
std::vector<Algorithm> ForIntegers(int64_t input, int64_t weight, int64_t result);

}  // namespace weft::winograd

#endif  // WEFT_PASSES_WINOGRAD_ALGORITHMS_H_
