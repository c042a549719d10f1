#include "compiler/kernel_schedules.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/parallel.h"

namespace weft {
namespace {

// Loops are far larger than their kernels, so repeated ones are dropped after each batch.
constexpr size_t kKernelsPerBatch = 128;

struct Outcome {
  std::vector<Launch> launches;
  std::vector<std::string> fingerprints;
};

void CollectKernels(const Region& region, std::vector<const Node*>& kernels) {
  for (const Node& node : region.nodes) {
    if (node.kind == Node::Kind::kKernel) kernels.push_back(&node);
    for (const Region& inner : node.regions) CollectKernels(inner, kernels);
  }
}

Outcome Schedule(const Node& node, const Target& device) {
  Outcome outcome = {WithContext(absl::StrJoin(node.locations, ", "),
                                 [&] { return device.Schedule(node.kernel); })};
  for (const Launch& launch : outcome.launches) {
    outcome.fingerprints.push_back(Fingerprint(launch.function));
  }
  return outcome;
}

}  // namespace

Schedules ScheduleKernels(const Module& module, const Target& device) {
  std::vector<const Node*> nodes;
  for (const Function& function : module.functions) CollectKernels(function.body, nodes);
  Schedules schedules;
  absl::flat_hash_map<std::string, int> code_by_fingerprint;
  const int threads = AvailableCores();
  for (size_t start = 0; start < nodes.size(); start += kKernelsPerBatch) {
    std::vector<Outcome> outcomes(std::min(kKernelsPerBatch, nodes.size() - start));
    ParallelFor(outcomes.size(), threads,
                [&](size_t i) { outcomes[i] = Schedule(*nodes[start + i], device); });
    for (size_t i = 0; i < outcomes.size(); ++i) {
      auto& [launches, fingerprints] = outcomes[i];
      std::vector<ScheduledLaunch>& scheduled = schedules.launches[nodes[start + i]];
      for (size_t k = 0; k < launches.size(); ++k) {
        const auto [code, is_new] =
            code_by_fingerprint.try_emplace(std::move(fingerprints[k]), schedules.code.size());
        if (is_new) schedules.code.push_back(launches[k].function);
        launches[k].function.body = Block();
        scheduled.push_back({std::move(launches[k]), code->second});
      }
    }
  }
  return schedules;
}

}  // namespace weft
