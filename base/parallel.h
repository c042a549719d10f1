#ifndef WEFT_BASE_PARALLEL_H_
#define WEFT_BASE_PARALLEL_H_

#include <cstddef>

#include "absl/functional/function_ref.h"

namespace weft {

// The cores that this process's affinity and cgroup quota allow.
int AvailableCores();

// Calls `body` for each number below `count`, on the caller and on threads that last for this call.
// After a failure it starts no more, and throws that of the lowest number. Kernels need the quicker
// vm::ThreadPool.
void ParallelFor(size_t count, int threads, absl::FunctionRef<void(size_t)> body);

}  // namespace weft

#endif  // WEFT_BASE_PARALLEL_H_
