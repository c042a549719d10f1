#ifndef WEFT_VM_RESULT_POOL_H_
#define WEFT_VM_RESULT_POOL_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "base/tensor.h"

namespace weft::vm {

// Recycles the memory of large results once their callers drop them. Faulting in fresh pages takes
// several times as long as a kernel needs to fill them.
class ResultPool : public std::enable_shared_from_this<ResultPool> {
 public:
  // The tensor may outlive the pool, and die on any thread.
  Tensor Allocate(DType dtype, std::vector<int64_t> shape);

 private:
  struct Block {
    int64_t size;
    std::shared_ptr<void> memory;
  };

  Block Take(int64_t size);
  void Return(Block block);
  void DropOldest();

  // Only ever tried, so that a fork while it is held cannot hang the child.
  std::mutex mutex_;
  std::deque<Block> idle_;  // Oldest first.
  int64_t idle_bytes_ = 0;
};

}  // namespace weft::vm

#endif  // WEFT_VM_RESULT_POOL_H_
