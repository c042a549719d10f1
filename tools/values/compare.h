#ifndef WEFT_TOOLS_VALUES_COMPARE_H_
#define WEFT_TOOLS_VALUES_COMPARE_H_

#include <optional>
#include <string>

#include "base/tensor.h"

namespace weft::tools {

// Elements match if |actual - expected| <= atol + rtol * |expected|. A bound that is not given
// follows from the element type, and is zero for integers.
struct Tolerance {
  std::optional<double> atol;
  std::optional<double> rtol;
};

// Explains how the values differ, or returns nothing if they match. Types and shapes must be
// equal. A NaN matches only a NaN, and an infinity only itself.
std::optional<std::string> FindDifference(const HostValue& actual, const HostValue& expected,
                                          const Tolerance& tolerance = {});

}  // namespace weft::tools

#endif  // WEFT_TOOLS_VALUES_COMPARE_H_
