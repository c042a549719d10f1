#ifndef WEFT_VM_FRAME_H_
#define WEFT_VM_FRAME_H_

#include <memory>
#include <span>
#include <vector>

#include "base/builtins.h"
#include "base/tensor.h"
#include "vm/device.h"
#include "vm/executable.h"
#include "vm/shared_object.h"

namespace weft::vm {

namespace proto {
class Program;
}

// What all calls on an executable share.
struct LoadedProgram {
  const proto::Program* program = nullptr;
  std::vector<Signature> signatures;
  std::vector<HostValue> constants;
  std::vector<HostEntryPoint> size_functions;
  std::unique_ptr<Device> device;
  mutable BuiltinState builtin_state;
};

// The registers, cells and memory with which to run one function, one call at a time.
class Frame {
 public:
  // `loaded` must outlive it.
  static std::unique_ptr<Frame> Create(const LoadedProgram& loaded, int function);
  virtual ~Frame() = default;

  // `inputs` have passed CheckInputs. Only a carried result shares memory with anything.
  virtual std::vector<HostValue> Run(std::span<const HostValue> inputs,
                                     const CallOptions& options) = 0;
};

}  // namespace weft::vm

#endif  // WEFT_VM_FRAME_H_
