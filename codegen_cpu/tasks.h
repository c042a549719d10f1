#ifndef WEFT_CODEGEN_CPU_TASKS_H_
#define WEFT_CODEGEN_CPU_TASKS_H_

#include "codegen_cpu/machine.h"
#include "ir/kernel.h"

namespace weft::cpu {

// Cuts a normalized stage into tiles that are each worth handing to a thread.
Kernel CutIntoTasks(Stage stage, const CpuMachine& machine);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_TASKS_H_
