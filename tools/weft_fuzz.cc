#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/status.h"
#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/fuzz/check.h"
#include "tools/fuzz/misfits.h"
#include "tools/fuzz/recipes.h"
#include "tools/fuzz/shrink.h"
#include "tools/fuzz/standard_calls.h"
#include "tools/processes.h"
#include "tools/progress.h"

namespace weft::fuzz {
namespace {

struct Campaign {
  int64_t first_seed = 0;
  int64_t count = 100;
  int64_t most_calls = 12;
  int64_t threads = 2;
  std::string folder;
  bool keeps_all = false;
  bool shuffles_passes = false;
  bool is_standard = false;
  bool spoils_operands = false;
};

// A process for each model would spend a good part of its time starting LLVM.
constexpr int64_t kModelsPerProcess = 25;

void Keep(const TestCase& test, int64_t seed, const Campaign& campaign) {
  if (!campaign.folder.empty())
    WriteCaseFolder(test, absl::StrCat(campaign.folder, "/seed_", seed));
}

void ShrinkAndReport(const Trial& trial, int64_t seed, std::string message,
                     const Campaign& campaign, const SessionOptions& options) {
  const Names& passes = trial.first_passes;
  const TestCase test = Shrink(trial.test, [&](const TestCase& candidate) {
    const std::optional<std::string> again = FindFailure({candidate, passes}, options);
    if (again) message = *again;
    return again.has_value();
  });
  std::string operators;
  for (const Call& call : NodesOf(test)) absl::StrAppend(&operators, " ", call.op);
  if (!passes.empty()) operators += ", after --passes=" + absl::StrJoin(passes, ",");
  tools::PrintText(absl::StrCat("FAIL seed ", seed, ",", operators, ": ", message, "\n"));
  Keep(test, seed, campaign);
}

TestCase ModelOf(uint64_t seed, const Campaign& campaign) {
  const TestCase test = Generate(seed, static_cast<int>(campaign.most_calls));
  if (!campaign.is_standard) return test;
  const TestCase standard = WithStandardCallsOnly(test);
  constexpr uint64_t kFarAway = uint64_t{1} << 48;
  return standard.calls.empty() ? ModelOf(seed + kFarAway, campaign) : standard;
}

// Returns how many of the models fail.
int64_t TrySeeds(int64_t first, int64_t count, const Campaign& campaign,
                 const SessionOptions& options) {
  std::vector<Trial> trials;
  std::vector<int64_t> seeds;
  int64_t failed = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    // Generating runs the importer and the interpreter, which have faults of their own.
    const absl::Status status = Catch([&] {
      const TestCase test = ModelOf(seed, campaign);
      if (campaign.keeps_all) Keep(test, seed, campaign);
      if (campaign.spoils_operands) {
        OrFail(tools::RunInChild([&] {
          TryMisfits(test, seed);
          return std::string();
        }));
        return;
      }
      trials.push_back({test, campaign.shuffles_passes ? RandomPasses(seed) : Names()});
      seeds.push_back(seed);
    });
    if (status.ok()) continue;
    tools::PrintText(absl::StrCat("FAIL seed ", seed, ": ", status.message(), "\n"));
    ++failed;
  }
  for (size_t next = 0; next < trials.size(); ++next, ++failed) {
    const auto failure = FindFirstFailure(std::span(trials).subspan(next), options);
    if (!failure) break;
    next += failure->position;
    ShrinkAndReport(trials[next], seeds[next], failure->message, campaign, options);
  }
  return failed;
}

}  // namespace
}  // namespace weft::fuzz

int main(int argc, char** argv) {
  namespace tools = weft::tools;
  tools::CommandLine command_line(
      "weft-fuzz",
      "Generates models, checks their compiled code against the interpreter, and shrinks those "
      "that fail.",
      {"weft-fuzz --count=1000 -o failures", "weft-fuzz --seed=417 --count=1 -O1 -o failures"});
  weft::fuzz::Campaign campaign;
  const auto number = [&](const char* name, const char* help, int64_t& field, int64_t lowest,
                          int64_t highest) {
    command_line.Option(name, "N", help, [&field, lowest, highest](const std::string& text) {
      field = tools::ParseInteger(text, lowest, highest);
    });
  };
  number("--seed", "The first model's seed. Default: 0", campaign.first_seed, 0, INT64_MAX / 2);
  number("--count", "How many models, with consecutive seeds. Default: 100", campaign.count, 1,
         INT32_MAX);
  number("--max-nodes", "About the largest model. Default: 12", campaign.most_calls, 1, 1000);
  number("--threads", "Default: 2", campaign.threads, 1, 1024);
  command_line.Option("-o,--output", "DIR", "Write each failure as a case folder, DIR/seed_N",
                      tools::Store(campaign.folder));
  command_line.Switch("--keep-all", "Write the models that pass too",
                      [&] { campaign.keeps_all = true; });
  command_line.Switch("--random-passes", "Run a random sequence of passes before compiling",
                      [&] { campaign.shuffles_passes = true; });
  command_line.Switch("--standard", "Leave out operators and types that ONNX does not define",
                      [&] { campaign.is_standard = true; });
  command_line.Switch("--misfits", "Compile nothing, and give each node operands that do not fit",
                      [&] { campaign.spoils_operands = true; });
  tools::CompileFlags flags;
  flags.AddCompilerFlags(command_line);
  return command_line.Run(argc, argv, [&] {
    if (campaign.keeps_all) tools::Require(campaign.folder, "-o DIR for --keep-all");
    const weft::SessionOptions options{
        .compile = flags.compile(),
        .load = {.threads = static_cast<int>(campaign.threads), .guard_pages = true}};
    int64_t failed = 0;
    for (int64_t done = 0; done < campaign.count; done += weft::fuzz::kModelsPerProcess) {
      tools::ShowProgress(absl::StrCat("[", done, "/", campaign.count, "] ", failed, " failed"));
      const int64_t count = std::min(weft::fuzz::kModelsPerProcess, campaign.count - done);
      failed += TrySeeds(campaign.first_seed + done, count, campaign, options);
    }
    tools::PrintText(absl::StrCat(campaign.count - failed, " passed, ", failed, " failed\n"));
    return failed == 0 ? tools::ExitStatus::kSuccess : tools::ExitStatus::kResultsDiffer;
  });
}
