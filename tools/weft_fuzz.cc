#include <cstdint>
#include <string>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/fuzz/check.h"
#include "tools/fuzz/recipes.h"
#include "tools/fuzz/shrink.h"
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
};

// Returns whether the model of this seed passes.
bool TrySeed(int64_t seed, const Campaign& campaign, const SessionOptions& options) {
  TestCase test = WithContext(absl::StrCat("seed ", seed), [&] {
    return Generate(seed, static_cast<int>(campaign.most_calls));
  });
  const Names passes = campaign.shuffles_passes ? RandomPasses(seed) : Names();
  std::optional<std::string> failure = FindFailure(test, options, passes);
  if (failure) {
    test = Shrink(test, [&](const TestCase& candidate) {
      const std::optional<std::string> again = FindFailure(candidate, options, passes);
      if (again) failure = again;
      return again.has_value();
    });
    std::string operators;
    for (const Call& call : test.calls) absl::StrAppend(&operators, " ", call.op);
    if (!passes.empty()) operators += ", after --passes=" + absl::StrJoin(passes, ",");
    tools::PrintText(absl::StrCat("FAIL seed ", seed, ",", operators, ": ", *failure, "\n"));
  }
  if (!campaign.folder.empty() && (failure || campaign.keeps_all)) {
    WriteCaseFolder(test, absl::StrCat(campaign.folder, "/seed_", seed));
  }
  return !failure;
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
  tools::CompileFlags flags;
  flags.AddCompilerFlags(command_line);
  return command_line.Run(argc, argv, [&] {
    if (campaign.keeps_all) tools::Require(campaign.folder, "-o DIR for --keep-all");
    const weft::SessionOptions options{.compile = flags.compile(),
                                       .load = {static_cast<int>(campaign.threads)}};
    int64_t passed = 0;
    for (int64_t i = 0; i < campaign.count; ++i) {
      tools::ShowProgress(
          absl::StrCat("[", i + 1, "/", campaign.count, "] ", i - passed, " failed"));
      passed += TrySeed(campaign.first_seed + i, campaign, options);
    }
    tools::PrintText(absl::StrCat(passed, " passed, ", campaign.count - passed, " failed\n"));
    return passed == campaign.count ? tools::ExitStatus::kSuccess
                                    : tools::ExitStatus::kResultsDiffer;
  });
}
