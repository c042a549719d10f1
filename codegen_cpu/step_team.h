#ifndef WEFT_CODEGEN_CPU_STEP_TEAM_H_
#define WEFT_CODEGEN_CPU_STEP_TEAM_H_

#include <optional>
#include <vector>

#include "codegen_cpu/contract_loops.h"
#include "ir/kernel.h"
#include "ir/stmt.h"

namespace weft::cpu {

// Shares each tile of a kernel with steps among threads that would otherwise be idle. Every member
// runs all stages on its own scratch, but multiplies only its share of a Contract's columns, whose
// weights thus stay in its cache, and reads the other shares from a log.
//
// Nobody blocks. A member that has waited long for a share computes it too, to the same bits, and
// one that starts late catches up from the log. So a team needs no thread to be scheduled.
class StepTeam {
 public:
  // Gives nothing if the kernel has no steps, or too little work in one.
  static std::optional<StepTeam> Form(const Kernel& kernel);

  // With a tile for each member, of whom only the first stores outputs.
  const Kernel& kernel() const { return kernel_; }
  // For one of its Contracts, or nothing if every member should do all of it.
  std::optional<Block> Share(const Stage& stage, const ContractLoops& loops);
  // A member's loop over the steps.
  Block Run(Block step) const;

  // These are complete after the last Share.
  const std::vector<Value>& workspace() const { return workspace_; }
  Stage Reset() const;  // Must run before the kernel.

 private:
  StepTeam(Kernel kernel, int64_t most_members);
  bool IsScratch(const Store& store) const;
  Address Progress(const Expr& stage, const Expr& share) const;

  Kernel kernel_;
  Shape tiles_;
  Indices tile_;
  Expr size_;
  Expr member_;
  Expr is_alone_;   // Whether this member gave up on the last share that it waited for.
  Value progress_;  // The number of steps for which each share of each stage is in the log.
  std::vector<Value> workspace_;
};

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_STEP_TEAM_H_
