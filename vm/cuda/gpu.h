#ifndef WEFT_VM_CUDA_GPU_H_
#define WEFT_VM_CUDA_GPU_H_

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

#include "vm/cuda/driver.h"

namespace weft::vm::cuda {

// One of the driver's objects, which is destroyed with its last copy.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

enum class Memory : uint8_t {
  kDevice,
  kPinned,  // On the host, where the GPU reaches it too.
};

// The first GPU, through its primary context, which other libraries in the process share. It must
// outlive the objects that it makes.
class Gpu {
 public:
  // Makes the context current on this thread for its lifetime.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu) : gpu_(gpu) { gpu.driver_.cuCtxPushCurrent(gpu.context_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      CUcontext popped = nullptr;
      gpu_.driver_.cuCtxPopCurrent(&popped);
    }

   private:
    const Gpu& gpu_;
  };

  // Fails if there is none.
  explicit Gpu(const Driver& driver);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  const Driver& driver() const { return driver_; }
  int Attribute(CUdevice_attribute attribute) const;

  std::shared_ptr<void> Allocate(Memory memory, int64_t bytes) const;
  Owned<CUstream> NewStream() const;
  // Waits for the legacy default stream, on which other libraries work.
  void AwaitDefaultStream() const;
  // See kernel_abi.h for the form of an image.
  Owned<CUmodule> LoadModule(const std::string& image) const;

  // Whether each of its kernels may start before the previous one has ended.
  bool CanStartEarly(const std::string& image) const;

  template <typename Object>
  std::shared_ptr<Object> Own(Object* object, CUresult (*destroy)(Object*)) const {
    return {object, [this, destroy](Object* dying) {
              const Scope scope(*this);
              destroy(dying);
            }};
  }

 private:
  int Capability() const;  // Such as 86 for sm_86.

  const Driver driver_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
};

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_GPU_H_
