#include "compiler/kernel_schedules.h"

#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/parallel.h"

namespace weft {
namespace {

void CollectKernels(const Region& region, std::vector<const Node*>& kernels) {
  for (const Node& node : region.nodes) {
    if (node.kind == Node::Kind::kKernel) kernels.push_back(&node);
    for (const Region& inner : node.regions) CollectKernels(inner, kernels);
  }
}

}  // namespace

Schedules ScheduleKernels(const Module& module, const Target& device) {
  std::vector<const Node*> nodes;
  for (const Function& function : module.functions) CollectKernels(function.body, nodes);
  Schedules schedules;
  std::mutex mutex;
  absl::flat_hash_map<std::string, int> code_by_fingerprint;
  std::vector<size_t> authors;  // For each piece of code, the node that it came from.
  ParallelFor(nodes.size(), AvailableCores(), [&](size_t i) {
    std::vector<Launch> launches = WithContext(absl::StrJoin(nodes[i]->locations, ", "),
                                               [&] { return device.Schedule(nodes[i]->kernel); });
    std::vector<ScheduledLaunch> scheduled;
    for (Launch& launch : launches) {
      std::string fingerprint = Fingerprint(launch.function);
      // Loops are far larger than their kernels, so repeated ones are dropped at once.
      Block body = std::exchange(launch.function.body, {});
      const std::lock_guard lock(mutex);
      const int code =
          code_by_fingerprint.try_emplace(std::move(fingerprint), authors.size()).first->second;
      if (code == std::ssize(authors)) {
        authors.push_back(nodes.size());
        schedules.code.emplace_back();
      }
      // The first node's copy stays, so that the output does not depend on the threads' pace.
      if (i < authors[code]) {
        authors[code] = i;
        schedules.code[code] = launch.function;
        schedules.code[code].body = std::move(body);
      }
      scheduled.push_back({std::move(launch), code});
    }
    const std::lock_guard lock(mutex);
    schedules.launches[nodes[i]] = std::move(scheduled);
  });
  return schedules;
}

}  // namespace weft
