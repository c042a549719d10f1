#ifndef WEFT_CODEGEN_CPU_CONTRACT_LOOPS_H_
#define WEFT_CODEGEN_CPU_CONTRACT_LOOPS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen_cpu/machine.h"
#include "codegen_cpu/narrow_weights.h"
#include "codegen_cpu/register_tile.h"
#include "codegen_cpu/saturation.h"
#include "ir/contraction.h"
#include "ir/kernel.h"
#include "ir/target.h"

namespace weft::cpu {

// The loops of a Contract around register tiles. Rows are cut into blocks, and columns into panels.
// One piece of the panel stays in cache while every tile of a block passes it, and those tiles
// prefetch the next piece between them.
class ContractLoops {
 public:
  // Gives nothing unless the operands are as PackOperands leaves them, or as good.
  static std::optional<ContractLoops> Plan(const Stage& stage, const TargetCosts& costs,
                                           const CpuMachine& machine);

  // All of the stage, on one thread.
  Block Serial() const;
  Expr panels() const { return CeilDiv(columns_, width_); }
  // Only the columns of one panel: of the stage, and of a `map` over the same axes.
  Block OnePanel(const Expr& panel) const;
  Block OnePanel(const Expr& panel, Stage map) const;
  // All of the stage, as a kParallel with one block and panel in each task.
  Stmt Parallel() const;

 private:
  ContractLoops(const Stage& stage, Contraction product, const TargetCosts& costs,
                const CpuMachine& machine);
  bool FindLevels();
  void PlanForSaturation();
  int64_t MostTilesPerBlock() const;
  bool GoesAcrossGroups() const;
  Block AcrossGroups(const Expr& tile) const;
  Block MultiplyBlock(const Expr& first_tile, const Expr& tiles) const;
  Block MultiplyInTiles(const Expr& first_tile, const Expr& tiles) const;
  Block MultiplyNarrow(const Expr& first_tile, const Expr& tiles, int most_rows) const;
  Block Epilogue(const Value& sums, const Expr& first_sum_row, const Expr& first_row,
                 const Expr& rows) const;
  Block OverBlocks(const Expr& panel_loop) const;
  Expr LeftOffset(const Expr& row) const;
  bool StoresInPlace(const Expr& first_row, TileCall& call) const;

  Stage stage_;
  Contraction product_;  // Its factors are loads.
  const CpuMachine* machine_;
  int64_t width_;
  int dot_;
  int lanes_;
  int tile_rows_;
  Expr rows_;
  Expr columns_;
  Expr panel_;
  // If there are such weights, the right factor stands for their expansion into one panel.
  std::optional<NarrowWeights> narrow_;
  std::optional<SaturationRepair> repair_;
  Expr right_offset_;             // Of the panel's first column and first step.
  std::vector<TileLoop> levels_;  // The inner axes, merged where both operands allow.
};

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_CONTRACT_LOOPS_H_
