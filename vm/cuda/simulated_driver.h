#ifndef WEFT_VM_CUDA_SIMULATED_DRIVER_H_
#define WEFT_VM_CUDA_SIMULATED_DRIVER_H_

#include "vm/cuda/driver.h"

namespace weft::vm::cuda {

// A driver whose GPU is the host, with the limits of sm_86. As on hardware, a stream's work is
// done only once it has been synchronized, which is also when a kernel's fault surfaces. Unlike
// there, the fault is described, and leaves the process usable.
Driver SimulatedDriver();

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_SIMULATED_DRIVER_H_
