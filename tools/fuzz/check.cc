#include "tools/fuzz/check.h"

#include <sys/time.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "base/status.h"
#include "importer/importer.h"
#include "tools/processes.h"

namespace weft::fuzz {
namespace {

constexpr int kProcessorSeconds = 60;

void CheckCall(const Session& session, const TestCase& test, const Tensors& data) {
  const Names names = InputsOf(test);
  std::vector<HostValue> inputs;
  for (const std::string& name : names) inputs.emplace_back(data.at(name).Clone());
  const std::vector<HostValue> results = OrFail(session.Call(inputs));
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& expected = data.at(test.outputs[i]);
    if (const auto difference =
            tools::FindDifference(results[i], expected, ToleranceFor(expected))) {
      Fail("output '", test.outputs[i], "': ", *difference);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tools::FindDifference(inputs[i], data.at(names[i]), {0, 0})) {
      Fail("the call changed its input '", names[i], "'");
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
  for (const Tensors& data : test.data_sets) CheckCall(*session, test, data);
}

}  // namespace

std::optional<Failure> FindFirstFailure(std::span<const Trial> trials,
                                        const SessionOptions& options) {
  const tools::TemporaryFolder folder;
  WriteFile(folder / "position", "0");
  const absl::StatusOr<std::string> outcome = tools::RunInChild([&] {
    for (size_t i = 0; i < trials.size(); ++i) {
      WriteFile(folder / "position", std::to_string(i));
      // Processor time, unlike the clock's, does not run out on a busy machine.
      const itimerval limit = {.it_value = {.tv_sec = kProcessorSeconds}};
      setitimer(ITIMER_PROF, &limit, nullptr);
      Check(trials[i].test, options, trials[i].first_passes);
    }
    return std::string();
  });
  if (outcome.ok()) return std::nullopt;
  return Failure{std::stoul(ReadFile(folder / "position")),
                 std::string(outcome.status().message())};
}

std::optional<std::string> FindFailure(const Trial& trial, const SessionOptions& options) {
  const std::optional<Failure> failure = FindFirstFailure({&trial, 1}, options);
  return failure ? std::optional(failure->message) : std::nullopt;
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
