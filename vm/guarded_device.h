#ifndef WEFT_VM_GUARDED_DEVICE_H_
#define WEFT_VM_GUARDED_DEVICE_H_

#include <memory>

#include "vm/device.h"

namespace weft::vm {

// Runs each kernel of a CPU device on copies of its buffers that lie against inaccessible pages,
// once with their starts and once with their ends. The end of its scratch is guarded too. A stray
// read or write is then a crash.
std::unique_ptr<Device> WithGuardPages(std::unique_ptr<Device> device);

}  // namespace weft::vm

#endif  // WEFT_VM_GUARDED_DEVICE_H_
