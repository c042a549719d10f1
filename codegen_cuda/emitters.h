#ifndef WEFT_CODEGEN_CUDA_EMITTERS_H_
#define WEFT_CODEGEN_CUDA_EMITTERS_H_

#include <span>
#include <string>

#include "ir/stmt.h"
#include "ir/target.h"

// Both follow vm/cuda/kernel_abi.h. An architecture is a number such as 80, for sm_80.

namespace weft::cuda {

// One PTX program that runs on `architecture` and later. Launches overlap only in a copy of it that
// went through EnableEarlyLaunch.
std::string CompileToPtx(int architecture, std::span<const LoopFunction> entry_points,
                         const DumpSink& dump);

// The sm_80 program `ptx` for sm_90, where a kernel may start before the previous one has ended.
std::string EnableEarlyLaunch(const std::string& ptx);

// A shared object for this machine, which the simulator runs as that architecture would.
std::string CompileForSimulator(int architecture, std::span<const LoopFunction> entry_points,
                                const DumpSink& dump);

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_EMITTERS_H_
