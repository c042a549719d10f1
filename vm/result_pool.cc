#include "vm/result_pool.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "vm/memory.h"

namespace weft::vm {
namespace {

constexpr int64_t kSmallestPooled = int64_t{32} << 10;
// Under this, rounding up to huge pages would waste too much.
constexpr int64_t kSmallestOnHugePages = int64_t{4} << 20;
constexpr int64_t kMostIdleBytes = int64_t{1} << 30;
constexpr size_t kMostIdleBlocks = 512;

}  // namespace

Tensor ResultPool::Allocate(DType dtype, std::vector<int64_t> shape) {
  const int64_t bytes = CheckedByteSize(dtype, shape);
  if (bytes < kSmallestPooled || dtype == DType::kString)
    return Tensor::Uninitialized(dtype, std::move(shape));
  Block block = Take(SizeClass(bytes));
  void* address = block.memory.get();
  return {dtype, std::move(shape),
          std::shared_ptr<void>(address,
                                [pool = weak_from_this(), block = std::move(block)](void*) mutable {
                                  if (const auto alive = pool.lock())
                                    alive->Return(std::move(block));
                                })};
}

ResultPool::Block ResultPool::Take(int64_t size) {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    const auto newest = std::ranges::find(idle_.rbegin(), idle_.rend(), size, &Block::size);
    if (newest != idle_.rend()) {
      Block block = std::move(*newest);
      idle_.erase(std::next(newest).base());
      idle_bytes_ -= size;
      return block;
    }
    // Making room first keeps the total within the most that was ever in use.
    for (const int64_t goal = std::max<int64_t>(idle_bytes_ - size, 0); idle_bytes_ > goal;)
      DropOldest();
  }
  return {size, size < kSmallestOnHugePages ? Tensor::Uninitialized(DType::kU8, {size}).storage()
                                            : AllocatePages(size)};
}

void ResultPool::Return(Block block) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  idle_bytes_ += block.size;
  idle_.push_back(std::move(block));
  while (idle_bytes_ > kMostIdleBytes || idle_.size() > kMostIdleBlocks) DropOldest();
}

void ResultPool::DropOldest() {
  idle_bytes_ -= idle_.front().size;
  idle_.pop_front();
}

}  // namespace weft::vm
