#ifndef WEFT_VM_CPU_DEVICE_H_
#define WEFT_VM_CPU_DEVICE_H_

#include <memory>
#include <vector>

#include "vm/device.h"
#include "vm/shared_object.h"

namespace weft::vm {

// Runs `kernels`, whose code must outlive the device, on up to `threads` threads.
std::unique_ptr<Device> MakeCpuDevice(std::vector<HostEntryPoint> kernels,
                                      std::shared_ptr<void> weights, int threads);

}  // namespace weft::vm

#endif  // WEFT_VM_CPU_DEVICE_H_
