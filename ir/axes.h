#ifndef WEFT_IR_AXES_H_
#define WEFT_IR_AXES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/expr.h"
#include "ir/kernel.h"

// Changes to a stage's iteration space that passes and schedules share.

namespace weft {

// A likely value of a size, for cost models, taking every symbol as `symbol_size`.
int64_t Estimate(const Expr& size, int64_t symbol_size = 128);

// The number of steps that a stage makes.
Expr StepsOf(const Stage& stage);

// Roughly the instructions that one step spends on elements. Indices and loads are free.
int64_t ArithmeticCost(std::span<const Expr> exprs);

// Replaces an axis by `outer * factor + inner` wherever that removes a floordiv or mod by `factor`.
void SplitAxes(Stage& stage);

// Makes every load and store take one row-major offset.
void FlattenAccesses(Stage& stage);

// Joins neighbouring axes that are only used as the digits of one number. Requires flat accesses.
void MergeAxes(Stage& stage);

// How far an offset moves with each step of `axis`, if that is the same everywhere.
std::optional<Expr> StrideOf(const Expr& offset, const Expr& axis);

// The second last axis of a Reduce, if a short window slides along it while the last axis runs
// through memory, as in a depthwise convolution over channels-last.
std::optional<Expr> SlidingAxis(const Stage& stage);

// Sets `axes` to the digits of `number`, the last of them fastest.
Substitution AsDigitsOf(const std::vector<Expr>& axes, const Expr& number);

// The length of chunk number `chunk` when `extent` is cut into chunks of `length`. It is an evident
// multiple of whatever divides both.
Expr ChunkExtent(const Expr& extent, const Expr& length, const Expr& chunk);

}  // namespace weft

#endif  // WEFT_IR_AXES_H_
