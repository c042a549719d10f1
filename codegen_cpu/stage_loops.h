#ifndef WEFT_CODEGEN_CPU_STAGE_LOOPS_H_
#define WEFT_CODEGEN_CPU_STAGE_LOOPS_H_

#include "codegen_cpu/machine.h"
#include "ir/kernel.h"
#include "ir/stmt.h"

namespace weft::cpu {

// Whether vectors should run along a normalized stage's last inner axis, not its last axis.
bool VectorizesInnerAxis(const Stage& stage);

// Vectorized loops that run all of a normalized stage on one thread.
Block StageLoops(const Stage& stage, const CpuMachine& machine);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_STAGE_LOOPS_H_
