#ifndef WEFT_COMPILER_KERNEL_SCHEDULES_H_
#define WEFT_COMPILER_KERNEL_SCHEDULES_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/graph.h"
#include "ir/target.h"

namespace weft {

struct ScheduledLaunch {
  Launch launch;  // Its function keeps its own parameters and checks, but has no body.
  int code = -1;  // Its place in Schedules::code.
};

struct Schedules {
  absl::flat_hash_map<const Node*, std::vector<ScheduledLaunch>> launches;
  // One of each set of functions that differ only in names.
  std::vector<LoopFunction> code;
};

// Schedules every kernel of `module`, in parallel.
Schedules ScheduleKernels(const Module& module, const Target& device);

}  // namespace weft

#endif  // WEFT_COMPILER_KERNEL_SCHEDULES_H_
