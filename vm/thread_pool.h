#ifndef WEFT_VM_THREAD_POOL_H_
#define WEFT_VM_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"

namespace weft::vm {

// Shares out ranges of tasks among the caller and some workers. The workers start on first use,
// again after a fork, and sleep once they have been idle for about 100 microseconds.
class ThreadPool {
 public:
  // Runs tasks [first, end). No two threads have the same `thread` at once. It must not throw.
  using Body = absl::FunctionRef<void(int thread, int64_t first, int64_t end)>;

  explicit ThreadPool(int threads);  // The caller included.
  ~ThreadPool();

  int threads() const { return threads_; }

  // Thread i starts on the i-th part of the tasks and works upwards, so consecutive kernels find
  // their rows in its cache. It then steals from the ends of the other parts, so nobody waits for
  // a thread that has not been scheduled. While another call holds the workers, the caller does
  // everything, as thread 0.
  void Run(int64_t tasks, Body body);

 private:
  class Crew;

  const int threads_;
  // The generation of the process whose call holds the workers, or zero. A fork thus frees them.
  std::atomic<uint32_t> holder_ = 0;
  uint32_t crew_generation_ = 0;
  std::unique_ptr<Crew> crew_;
};

}  // namespace weft::vm

#endif  // WEFT_VM_THREAD_POOL_H_
