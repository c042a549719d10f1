#include "vm/cuda/block_pool.h"

#include <algorithm>

#include "vm/cuda/kernel_abi.h"
#include "vm/memory.h"

namespace weft::vm::cuda {
namespace {

constexpr int64_t kIdleAllowance = int64_t{64} << 20;

}  // namespace

std::shared_ptr<void> BlockPool::Take(int64_t bytes) {
  const int64_t size =
      SizeClass(std::max<int64_t>(PaddedSize(bytes, kBufferAlignment), kBufferAlignment));
  const std::lock_guard lock(mutex_);
  auto idle = idle_.lower_bound({size, 0});
  if (idle == idle_.end() || idle->first.first != size) {
    idle = idle_.emplace(std::pair(size, allocations_++), gpu_->Allocate(memory_, size)).first;
    held_bytes_ += size;
  }
  used_bytes_ += size;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  void* address = idle->second.get();
  return {address, [pool = shared_from_this(), size, entry = idle_.extract(idle)](void*) mutable {
            const std::lock_guard returning(pool->mutex_);
            pool->used_bytes_ -= size;
            pool->idle_.insert(std::move(entry));
          }};
}

bool BlockPool::Trim() {
  const std::lock_guard lock(mutex_);
  if (held_bytes_ <= 3 * peak_bytes_ + kIdleAllowance) return false;
  idle_.clear();
  held_bytes_ = used_bytes_;
  return true;
}

}  // namespace weft::vm::cuda
