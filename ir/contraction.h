#ifndef WEFT_IR_CONTRACTION_H_
#define WEFT_IR_CONTRACTION_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "ir/expr.h"
#include "ir/kernel.h"
#include "ir/target.h"

namespace weft {

// A Contract stage seen as a batch of matrix products. Its axes keep their order in each list.
struct Contraction {
  Expr left;   // Of batch, row and inner axes.
  Expr right;  // Of batch, column and inner axes.
  std::vector<Expr> batch;
  std::vector<Expr> rows;
  std::vector<Expr> columns;  // Not empty.
};

// The factor that reads only constants is the right one. Failing that, it is the one that varies
// with the last axis. Gives nothing for a stage that is better run as a Reduce.
std::optional<Contraction> AsContraction(const Stage& stage);

bool ReadsOnlyConstants(const Expr& x);

// The load behind a factor that is, casts aside, an unmasked load at an offset that is affine in
// the stage's inner axes.
std::optional<Expr> AsStridedLoad(const Expr& factor, const Stage& stage);

// The types of the left and right operands that `costs.dot_length` applies to.
std::pair<DType, DType> DotOperandTypes(const TargetCosts& costs);

// `costs.dot_length` if the factors are casts from those types, else 1.
int DotLength(const Contraction& product, const TargetCosts& costs);

// The number of columns in each panel of a packed right operand.
int64_t PanelWidth(const Contraction& product, const TargetCosts& costs);

}  // namespace weft

#endif  // WEFT_IR_CONTRACTION_H_
