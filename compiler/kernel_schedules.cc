#include "compiler/kernel_schedules.h"

#include <algorithm>
#include <exception>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "vm/thread_pool.h"

namespace weft {
namespace {

// Loops are far larger than their kernels, so repeated ones are dropped after each batch.
constexpr size_t kKernelsPerBatch = 128;

struct Outcome {
  std::vector<Launch> launches;
  std::vector<std::string> fingerprints;
  std::exception_ptr failure;
};

void CollectKernels(const Region& region, std::vector<const Node*>& kernels) {
  for (const Node& node : region.nodes) {
    if (node.kind == Node::Kind::kKernel) kernels.push_back(&node);
    for (const Region& inner : node.regions) CollectKernels(inner, kernels);
  }
}

Outcome Schedule(const Node& node, const Target& device) {
  Outcome outcome;
  try {
    outcome.launches = WithContext(absl::StrJoin(node.locations, ", "),
                                   [&] { return device.Schedule(node.kernel); });
    for (const Launch& launch : outcome.launches) {
      outcome.fingerprints.push_back(Fingerprint(launch.function));
    }
  } catch (...) {
    outcome.failure = std::current_exception();
  }
  return outcome;
}

}  // namespace

Schedules ScheduleKernels(const Module& module, const Target& device) {
  std::vector<const Node*> nodes;
  for (const Function& function : module.functions) CollectKernels(function.body, nodes);
  Schedules schedules;
  absl::flat_hash_map<std::string, int> code_by_fingerprint;
  vm::ThreadPool pool(vm::AvailableCores());
  for (size_t start = 0; start < nodes.size(); start += kKernelsPerBatch) {
    std::vector<Outcome> outcomes(std::min(kKernelsPerBatch, nodes.size() - start));
    pool.Run(std::ssize(outcomes), [&](int, int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) outcomes[i] = Schedule(*nodes[start + i], device);
    });
    for (size_t i = 0; i < outcomes.size(); ++i) {
      auto& [launches, fingerprints, failure] = outcomes[i];
      if (failure) std::rethrow_exception(failure);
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
