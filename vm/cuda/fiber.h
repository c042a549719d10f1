#ifndef WEFT_VM_CUDA_FIBER_H_
#define WEFT_VM_CUDA_FIBER_H_

#include <csetjmp>
#include <cstdint>

namespace weft::vm::cuda {

// A stack on which a function runs by turns with its caller, on one thread.
class Fiber {
 public:
  // Each run of `body` gets a Resume of its own to start it.
  explicit Fiber(void (*body)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Runs until the body returns or yields.
  void Resume();
  void Yield();
  // Forgets a run that has yielded, without unwinding it.
  void Abandon() { is_started_ = false; }

  bool IsOnStack(int64_t address) const;

 private:
  static void Start();

  void (*const body_)();
  void* const stack_;
  bool is_started_ = false;
  std::jmp_buf inside_;
  std::jmp_buf outside_;
};

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_FIBER_H_
