#ifndef WEFT_PASSES_FRESH_AXIS_H_
#define WEFT_PASSES_FRESH_AXIS_H_

#include <algorithm>
#include <string>

#include "ir/expr.h"
#include "ir/kernel.h"

namespace weft {

// An axis that `stage` does not have. Axes of one name and extent are the same, and an earlier run
// of a pass may have left its names behind.
inline Expr FreshAxis(const Stage& stage, std::string name, const Expr& extent) {
  for (;; name += '_') {
    Expr axis = Axis(name, extent);
    if (std::ranges::count(stage.axes, axis) + std::ranges::count(stage.inner_axes, axis) == 0) {
      return axis;
    }
  }
}

}  // namespace weft

#endif  // WEFT_PASSES_FRESH_AXIS_H_
