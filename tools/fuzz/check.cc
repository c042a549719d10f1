#include "tools/fuzz/check.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <random>

#include "base/error.h"
#include "base/status.h"
#include "importer/importer.h"
#include "tools/processes.h"

namespace weft::fuzz {
namespace {

constexpr int kProcessorSeconds = 60;

// A copy that touches an inaccessible page, so that a kernel crashes if it reads past that side.
// The pages go with the process.
Tensor Guarded(const Tensor& tensor, bool at_end) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t room = (tensor.byte_size() + page - 1) / page * page;
  void* pages = mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* start = static_cast<char*>(pages) + page;
  if (pages == MAP_FAILED || mprotect(start, room, PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
  char* data = start + (at_end ? room - tensor.byte_size() : 0);
  std::ranges::copy(tensor.bytes(), data);
  mprotect(start, room, PROT_READ);
  return {tensor.dtype(), tensor.shape(), {std::shared_ptr<void>(), data}};
}

void CheckCall(const Session& session, const TestCase& test, const Tensors& data, bool at_end) {
  std::vector<HostValue> inputs;
  for (const std::string& name : InputsOf(test))
    inputs.emplace_back(Guarded(data.at(name), at_end));
  const std::vector<HostValue> results = OrFail(session.Call(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& expected = data.at(test.outputs[i]);
    if (const auto difference =
            tools::FindDifference(results[i], expected, ToleranceFor(expected))) {
      Fail("output '", test.outputs[i], "': ", *difference);
    }
  }
}

void Check(const TestCase& test, const SessionOptions& options,
           const std::vector<std::string>& first_passes) {
  const std::string text = ToOnnxText(test);
  const auto source = [&](const ImportOptions& import) {
    Module module = OrFail(ImportOnnxText(text, import));
    CompileOptions compile = options.compile;
    compile.assume_shapes = import.assume_shapes;
    OrFail(RunPasses(module, first_passes, compile));
    return module;
  };
  const auto session = OrFail(Session::Create(source, options));
  for (const Tensors& data : test.data_sets) {
    for (const bool at_end : {false, true}) CheckCall(*session, test, data, at_end);
  }
}

}  // namespace

std::optional<std::string> FindFailure(const TestCase& test, const SessionOptions& options,
                                       const std::vector<std::string>& first_passes) {
  const absl::StatusOr<std::string> outcome = tools::RunInChild([&] {
    // Processor time, unlike the clock's, does not run out on a busy machine.
    const rlimit limit = {kProcessorSeconds, kProcessorSeconds};
    setrlimit(RLIMIT_CPU, &limit);
    Check(test, options, first_passes);
    return std::string();
  });
  return outcome.ok() ? std::nullopt : std::optional(std::string(outcome.status().message()));
}

std::vector<std::string> RandomPasses(uint64_t seed) {
  constexpr int kMostPasses = 12;
  std::mt19937_64 random(seed);
  const std::vector<std::string> names = PassNames();
  std::vector<std::string> passes(random() % (kMostPasses + 1));
  for (std::string& pass : passes) pass = names[random() % names.size()];
  // Most passes have nothing to do before it.
  if (!passes.empty()) passes[random() % std::min<size_t>(passes.size(), 3)] = "legalize";
  return passes;
}

}  // namespace weft::fuzz
