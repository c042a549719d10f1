#ifndef WEFT_VM_CUDA_CUDA_DEVICE_H_
#define WEFT_VM_CUDA_CUDA_DEVICE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "vm/cuda/driver.h"
#include "vm/device.h"

namespace weft::vm::cuda {

// Loads `kernels` from `image` onto the first GPU, and copies `weights` there.
std::unique_ptr<Device> MakeCudaDevice(const Driver& driver, const std::string& image,
                                       const std::vector<KernelInfo>& kernels,
                                       std::string_view weights);

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_CUDA_DEVICE_H_
