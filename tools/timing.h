#ifndef WEFT_TOOLS_TIMING_H_
#define WEFT_TOOLS_TIMING_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/machine_limits.h"
#include "vm/executable.h"

namespace weft::tools {

struct Repetition {
  int64_t warmup_runs = 3;
  int64_t runs = 0;  // If zero, as many as fill `seconds`, and at least five.
  double seconds = 1;
};

// Calls `run` over and over, and returns the milliseconds that each call took after the warm-up.
std::vector<double> Repeat(const Repetition& repetition, const std::function<void()>& run);

// One line: "benchmark: runs=5 min_ms=1.25 p50_ms=...". Requires at least one time.
std::string FormatLatencies(std::vector<double> milliseconds);

// The kernel launches of one call.
using Profile = std::vector<vm::LaunchRecord>;

// A table of the kernels, slowest first, each with its median over the calls and its source nodes.
// With `limits`, it also says how near each comes to them.
std::string FormatProfiles(const std::vector<Profile>& calls,
                           const std::optional<MachineLimits>& limits);

// Chrome's trace-event JSON, which Perfetto opens.
std::string FormatTrace(const Profile& call);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_TIMING_H_
