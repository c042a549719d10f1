#include "tools/runner.h"

#include "absl/strings/str_cat.h"

namespace weft::tools {
namespace {

constexpr int kMostThreads = 1024;

}  // namespace

void CallFlags::AddTo(CommandLine& command_line) {
  command_line.Section("Running");
  command_line.Option("--input", "SPEC",
                      "An input, repeated in the model's order: 2x2xf32=1,2,3,4, 2x2xf32=7, "
                      "2x2xf32=@raw.bin, @a.npy, @a.pb, @all.npz, random, or NAME=SPEC",
                      Append(inputs));
  command_line.Option("--expected-output", "SPEC",
                      "An output to compare with, repeated likewise; (ignored) skips one",
                      Append(expected_outputs));
  command_line.Option("--atol", "X", "Absolute tolerance. Default: by type; 1e-5 for f32",
                      [this](const std::string& text) { tolerance.atol = ParseNonNegative(text); });
  command_line.Option("--rtol", "X", "Relative tolerance. Default: by type; 1e-3 for f32",
                      [this](const std::string& text) { tolerance.rtol = ParseNonNegative(text); });
  command_line.Option("--function", "NAME", "The function to call. Default: the only one",
                      Store(function));
  command_line.Option("--threads", "N", "Default: the cores that this process may use",
                      [this](const std::string& text) {
                        load.threads = static_cast<int>(ParseInteger(text, 0, kMostThreads));
                      });
  command_line.Option("--seed", "N", "Seeds random operators and random inputs",
                      [this](const std::string& text) { load.seed = ParseInteger(text, 0); });
  command_line.Option(
      "--timeout", "SECONDS", "Give up on a call that takes longer",
      [this](const std::string& text) { timeout_seconds = ParseNonNegative(text); });
}

vm::CallOptions CallFlags::ForCall(std::vector<vm::LaunchRecord>* profile) const {
  return {.function = function, .profile = profile, .stop = StopConditions::After(timeout_seconds)};
}

std::vector<std::string> FindDifferences(const vm::Signature& signature,
                                         const std::vector<HostValue>& results,
                                         const PortValues& expected, const Tolerance& tolerance) {
  std::vector<std::string> lines;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!expected[i]) continue;
    if (const auto difference = FindDifference(results[i], *expected[i], tolerance)) {
      lines.push_back(absl::StrCat("output '", signature.outputs[i].name, "': ", *difference));
    }
  }
  return lines;
}

}  // namespace weft::tools
