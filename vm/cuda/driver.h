#ifndef WEFT_VM_CUDA_DRIVER_H_
#define WEFT_VM_CUDA_DRIVER_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "base/tensor.h"
#include "cuda.h"

// cuda.h renames some of these, but only to entry points that CUDA 12.0 has.
#define WEFT_CUDA_FUNCTIONS(X)   \
  X(cuDriverGetVersion)          \
  X(cuInit)                      \
  X(cuGetErrorString)            \
  X(cuDeviceGet)                 \
  X(cuDeviceGetAttribute)        \
  X(cuDevicePrimaryCtxRetain)    \
  X(cuCtxPushCurrent)            \
  X(cuCtxPopCurrent)             \
  X(cuModuleLoadDataEx)          \
  X(cuModuleUnload)              \
  X(cuModuleGetFunction)         \
  X(cuFuncSetAttribute)          \
  X(cuMemAlloc)                  \
  X(cuMemFree)                   \
  X(cuMemAllocHost)              \
  X(cuMemFreeHost)               \
  X(cuMemcpyHtoDAsync)           \
  X(cuMemcpyDtoHAsync)           \
  X(cuMemcpyDtoDAsync)           \
  X(cuLaunchKernelEx)            \
  X(cuStreamCreate)              \
  X(cuStreamDestroy)             \
  X(cuStreamSynchronize)         \
  X(cuStreamBeginCapture)        \
  X(cuStreamEndCapture)          \
  X(cuGraphInstantiateWithFlags) \
  X(cuGraphDestroy)              \
  X(cuGraphLaunch)               \
  X(cuGraphExecDestroy)

namespace weft::vm::cuda {

// The part of CUDA's driver API that the device uses: NVIDIA's own, or the simulator's.
struct Driver {
#define WEFT_DECLARE(name) decltype(&::name) name = nullptr;
  WEFT_CUDA_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE

  Residence residence = Residence::kGpu;
  // Only the simulator has this. It names the buffers that the stream's next kernel may touch.
  void (*describe_buffers)(CUstream stream, std::span<const int64_t> addresses,
                           std::span<const int64_t> sizes) = nullptr;

  // Fails with "cannot <action>: <reason>" unless `result` is success.
  void Check(CUresult result, std::string_view action) const;
};

// Opens libcuda, which stays loaded. Fails if it is not installed.
Driver OpenDriver(const char* library = "libcuda.so.1");

// Whether the driver is installed and sees a GPU.
bool HasGpu();

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_DRIVER_H_
