#ifndef WEFT_CODEGEN_CPU_WINDOW_LOOPS_H_
#define WEFT_CODEGEN_CPU_WINDOW_LOOPS_H_

#include "codegen_cpu/machine.h"
#include "ir/kernel.h"
#include "ir/stmt.h"

namespace weft::cpu {

// The loops of a stage that has a SlidingAxis, such as a depthwise convolution or a pool over
// channels-last. Neighbouring windows are computed together, so that they share their loads.
Block WindowLoops(const Stage& stage, const CpuMachine& machine);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_WINDOW_LOOPS_H_
