#ifndef WEFT_VM_CUDA_RACE_DETECTOR_H_
#define WEFT_VM_CUDA_RACE_DETECTOR_H_

#include <array>
#include <cstdint>
#include <vector>

#include "vm/cuda/kernel_abi.h"

namespace weft::vm::cuda {

inline constexpr int kMaxBlockThreads = 1024;

// Finds two accesses to one byte of a block's memory, by different threads, that conflict and have
// no barrier between them. Between two block barriers, warps must run one after another.
class RaceDetector {
 public:
  // Bytes past this many are not watched.
  static constexpr int64_t kCapacity = int64_t{1} << 20;

  void PassBlockBarrier() { block_barrier_ = ++now_; }
  void PassWarpBarrier(int warp) { warp_barriers_[warp] = ++now_; }

  // Records an access of kind kRead, kWrite or kAtomic. Returns the thread that it races with, or
  // a negative number.
  int Record(Hook kind, int thread, int64_t offset, int64_t bytes);

 private:
  struct Access {
    uint64_t time : 48;
    uint64_t thread : 15;
    // For a write, that it was atomic. For a read, that other lanes of the warp read it too.
    uint64_t is_shared : 1;

    bool operator==(const Access&) const = default;
  };
  struct History {
    Access write;
    Access read;

    bool operator==(const History&) const = default;
  };

  bool HasBarrierSince(const Access& earlier, int thread) const;
  int Update(History& history, Hook kind, int thread) const;

  uint64_t now_ = 0;
  uint64_t block_barrier_ = 0;
  std::array<uint64_t, kMaxBlockThreads / kWarpSize> warp_barriers_ = {};
  std::vector<History> histories_;
};

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_RACE_DETECTOR_H_
