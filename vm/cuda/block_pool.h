#ifndef WEFT_VM_CUDA_BLOCK_POOL_H_
#define WEFT_VM_CUDA_BLOCK_POOL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "vm/cuda/gpu.h"

namespace weft::vm::cuda {

// Recycles one stream's memory, since the driver is slow to allocate. Work that is still queued
// may use a returned block, as its next tenant's work comes later. Equal calls get equal addresses,
// and so can replay one graph.
class BlockPool : public std::enable_shared_from_this<BlockPool> {
 public:
  BlockPool(std::shared_ptr<const Gpu> gpu, Memory memory)
      : gpu_(std::move(gpu)), memory_(memory) {}

  // The block comes back when its last copy dies, on any thread. It keeps the pool alive.
  std::shared_ptr<void> Take(int64_t bytes);

  // Frees the idle blocks if they far exceed the most that was ever in use, and returns whether it
  // did. The stream must have no work left.
  bool Trim();

 private:
  const std::shared_ptr<const Gpu> gpu_;
  const Memory memory_;
  std::mutex mutex_;
  // By size, and then by age.
  std::map<std::pair<int64_t, int64_t>, std::shared_ptr<void>> idle_;
  int64_t allocations_ = 0;
  int64_t held_bytes_ = 0;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_BLOCK_POOL_H_
