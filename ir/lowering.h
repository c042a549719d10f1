#ifndef WEFT_IR_LOWERING_H_
#define WEFT_IR_LOWERING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "ir/expr.h"
#include "ir/kernel.h"
#include "ir/stmt.h"
#include "ir/traverse.h"

// The parts from which every target's schedules turn stages into loops.

namespace weft {

// One expression for each accumulator of a stage.
using Tuple = std::vector<Expr>;

// Readies a stage for scheduling: accesses are flat, axes are split and merged into the longest
// plain runs, and a short Reduce is unrolled into a Map.
Stage Normalize(Stage stage);

bool IsReduction(const Stage& stage);

// One field of every accumulator.
Tuple Members(const Stage& stage, Expr Accumulator::* field, const ExprMapper& map = nullptr);
Tuple Combine(const Stage& stage, const Tuple& state, const Tuple& incoming);
// `state` after every step over `axes`, which have constant extents. `place` maps each element.
Tuple Accumulate(const Stage& stage, Tuple state, const std::vector<Expr>& axes,
                 const ExprMapper& place);
// The scalar state that combines all the lanes of `state`.
Tuple MergeLanes(const Stage& stage, Tuple state);
// Locals for partial state number `copy`.
Tuple Registers(const Stage& stage, size_t copy, int lanes);
std::vector<Store> StoresWith(const Stage& stage, const Tuple& state);

// Rises with the accumulated loads that are contiguous along `axis`, and falls with those that
// would gather.
int64_t Contiguity(const Stage& stage, const Expr& axis);

// One vector's worth of an axis.
class Slice {
 public:
  Slice(const Expr& axis, const Expr& position, Expr mask);

  // `x` for each lane. Lanes past the end of the axis load and check nothing.
  Expr operator()(const Expr& x) const { return guard_(place_(x)); }
  Store operator()(Store store) const;
  const Expr& mask() const { return mask_; }

 private:
  Expr mask_;
  ExprMapper place_;
  ExprMapper guard_;
};

// `body` inside a loop over each axis.
Block Nest(std::span<const Expr> axes, Block body);

// Sets `axes` to the digits of `number`, the last of them fastest.
Stmt AssignDigits(const std::vector<Expr>& axes, const Expr& number);

}  // namespace weft

#endif  // WEFT_IR_LOWERING_H_
