#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <fstream>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

namespace weft {
namespace {

// The quota of one cgroup in cores, rounded up, or zero if it has none. Version 2 keeps both
// numbers in one file.
int64_t QuotaOf(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup" + group + "/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

}  // namespace

int AvailableCores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : std::thread::hardware_concurrency();
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::") && line.find("cpu") == std::string::npos) continue;
    // The group's ancestors limit it too.
    for (std::string group = line.substr(line.rfind(':') + 1) + "/"; group.starts_with('/');) {
      group.erase(group.rfind('/'));
      if (const int64_t quota = QuotaOf(group); quota > 0) cores = std::min(cores, quota);
    }
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

void ParallelFor(size_t count, int threads, absl::FunctionRef<void(size_t)> body) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        body(i);
      } catch (...) {
        failures[i] = std::current_exception();
        next = count;
      }
    }
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min<size_t>(count, threads)) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // The threads that did start do the work.
  }
  work();
  helpers.clear();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace weft
