#ifndef WEFT_OPS_RECURRENCE_H_
#define WEFT_OPS_RECURRENCE_H_

#include <functional>
#include <vector>

#include "ir/builder.h"
#include "ops/definition.h"

// Runs a cell over time, on states of shape [lanes, rows, units]. Each lane has weights of its own,
// and rows do not interact.

namespace weft::ops {

// A tensor that exists only as an expression. A cell must read it at its own lane and row.
using Field = Builder::Element;

// How a cell computes what several units read.
class StepBuilder {
 public:
  virtual ~StepBuilder() = default;

  // The sum over units k of x({lane, row, k}) * weights({lane, column, k}).
  virtual Field Multiply(const Field& x, const Field& weights, const Expr& columns) = 0;
};

struct Recurrence {
  Expr steps;
  Shape shape;
  Expr weights_per_lane;  // Their number, which decides how the work is shared out.
  std::vector<Field> initial;
  // The time that a lane visits at a step. It must be its own inverse.
  std::function<Expr(const Expr& lane, const Expr& step)> time;
  std::function<std::vector<Field>(StepBuilder&, const Expr& step, const std::vector<Field>& state)>
      cell;
};

// Returns each last state, and then the first of them at every time: [steps, lanes, rows, units].
Values Recur(Builder& b, const Recurrence& recurrence);

}  // namespace weft::ops

#endif  // WEFT_OPS_RECURRENCE_H_
