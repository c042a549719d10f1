#ifndef WEFT_VM_DEVICE_H_
#define WEFT_VM_DEVICE_H_

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/interruption.h"
#include "base/tensor.h"

namespace weft::vm {

// So much work takes milliseconds, beside which a look at the clock or at the bytecode is free.
inline constexpr int64_t kManyOperations = int64_t{1} << 30;

struct KernelInfo {
  std::string name;
  int block_threads = 0;
};

struct KernelLaunch {
  int kernel = 0;
  std::span<int64_t> arguments;
  int64_t tasks = 0;  // Positive.
  int64_t scratch_bytes = 0;
  int64_t shared_bytes = 0;
  int64_t operations = 0;
  int check_site = -1;  // Negative if it checks nothing.
  // The sizes in bytes of the first arguments, if the device checks bounds.
  std::span<const int64_t> buffer_sizes;
  void* scratch = nullptr;  // If given, a CPU runs all tasks on one thread, with this memory.
  const StopConditions* stop = nullptr;  // If given, a CPU checks them between tasks.
};

// A kernel's failed check.
struct CheckFailure : std::exception {
  CheckFailure(int site, const int64_t* error)
      : site(site), position(static_cast<int>(error[0] - 1)), culprit(error[1]) {}

  int site;
  int position;
  int64_t culprit;
};

// The work and the memory of one call at a time. Work happens in order, but perhaps only in
// Synchronize. Whichever method runs a kernel throws its CheckFailure.
class Stream {
 public:
  virtual ~Stream() = default;

  // The address of arena `index`, with room for `bytes`. Its earlier contents may be lost.
  virtual int64_t Reserve(int index, int64_t bytes) = 0;
  virtual Tensor Allocate(DType dtype, std::vector<int64_t> shape) = 0;
  virtual Tensor Upload(const Tensor& on_host) = 0;
  // The result has its elements after Synchronize.
  virtual Tensor Download(const Tensor& on_device) = 0;
  virtual Tensor Duplicate(const Tensor& on_device) = 0;
  // Waits for work that the caller may have started on memory that it shares with this stream.
  virtual void AwaitOtherLibraries() {}
  virtual void Launch(const KernelLaunch& launch) = 0;
  virtual void Synchronize() = 0;
  // Drops what a failed call left undone.
  virtual void Reset() = 0;
};

// Where an executable's kernels and weights live.
class Device {
 public:
  struct Traits {
    Residence residence = Residence::kHost;
    bool checks_bounds = false;
    int64_t alignment = 0;
    int64_t workers = 0;
    int64_t weights_address = 0;

    bool is_host() const { return residence == Residence::kHost; }
  };

  virtual ~Device() = default;
  virtual Traits traits() const = 0;
  virtual std::unique_ptr<Stream> NewStream() const = 0;
};

}  // namespace weft::vm

#endif  // WEFT_VM_DEVICE_H_
