#ifndef WEFT_CODEGEN_CUDA_CUDA_TARGET_H_
#define WEFT_CODEGEN_CUDA_CUDA_TARGET_H_

#include <memory>
#include <string>

#include "ir/target.h"

namespace weft {

// The back end for NVIDIA GPUs. `gpu` is the oldest architecture to run on, such as "sm_80". By
// default an image has the best code for each one from sm_70 on. If `simulated`, the same kernels
// are compiled for this machine, to run in the VM's simulator.
std::unique_ptr<Target> MakeCudaTarget(const std::string& gpu, bool simulated);

}  // namespace weft

#endif  // WEFT_CODEGEN_CUDA_CUDA_TARGET_H_
