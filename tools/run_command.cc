#include "tools/run_command.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <string_view>

#include "absl/strings/strip.h"
#include "base/error.h"
#include "base/status.h"
#include "tools/info.h"
#include "tools/machine_limits.h"
#include "tools/values/output_files.h"
#include "tools/values/spec.h"

namespace weft::tools {
namespace {

// Every record of a profile is kept until the end.
constexpr size_t kMostProfiles = 200;

}  // namespace

RunCommand::RunCommand(CommandLine& command_line) {
  command_line.Option("MODEL", "", "The file to run", StoreOnce(model_));
  command_line.Option("--module", "FILE", "Another way to give MODEL", StoreOnce(model_));
  command_line.Switch("--info", "Print its inputs, outputs and needs, and do not run it",
                      [this] { wants_info_ = true; });
  flags_.AddTo(command_line);
  command_line.Option("--device", "NAME", "local-task (default), or local-sync for one thread",
                      [this](const std::string& device) { SetDevice(device); });
  command_line.Option("--output", "@FILE",
                      "One .npz for all outputs, or for each a .npy, .pb or .bin, - to print it, "
                      "or nothing to drop it. Default: print, unless comparing or measuring",
                      Append(outputs_));
  command_line.Option(
      "--output-max-element-count", "N", "How much of each tensor to print. Default: 1024",
      [this](const std::string& text) { max_printed_elements_ = ParseInteger(text, 0); });
  series_.AddTo(command_line);

  command_line.Section("Measuring");
  command_line.Switch("--benchmark", "Print percentiles of the latency",
                      [this] { benchmark_ = true; });
  command_line.Switch("--profile", "Print each kernel's time and source nodes",
                      [this] { profile_ = true; });
  command_line.Option("--trace", "FILE", "Write one call's kernels as a Perfetto trace",
                      Store(trace_));
  command_line.Option(
      "--benchmark-seconds", "X", "How long to measure. Default: 1",
      [this](const std::string& text) { repetition_.seconds = ParseNonNegative(text); });
  command_line.Option(
      "--benchmark-runs", "N", "Measure exactly N calls instead",
      [this](const std::string& text) { repetition_.runs = ParseInteger(text, 1); });
  command_line.Option(
      "--benchmark-warmup", "N", "Calls before measuring. Default: 3",
      [this](const std::string& text) { repetition_.warmup_runs = ParseInteger(text, 0); });
}

void RunCommand::SetDevice(const std::string& device) {
  const std::string_view name = absl::StripSuffix(device, "://");
  if (name == "local-sync") {
    flags_.load.threads = 1;
  } else if (name == "cuda") {
    wants_cuda_ = true;
  } else if (name != "local-task") {
    Fail("'", device, "' is not local-task, local-sync or cuda");
  }
}

const std::string& RunCommand::model() const {
  Require(model_, "MODEL");
  return model_;
}

Runner RunCommand::LoadCompiled() const {
  const std::shared_ptr<vm::Executable> executable =
      OrFail(vm::Executable::LoadFile(model(), flags_.load));
  if (wants_cuda_ && executable->target() != "cuda") {
    Fail("--device=cuda, but ", model_, " was compiled with --target=", executable->target());
  }
  const vm::Signature* signature = OrFail(vm::FindSignature(*executable, flags_.function));
  return {*signature,
          [executable, signature, flags = flags_](const Feed& feed, Profile* profile) {
            const std::vector<HostValue> inputs = OrFail(vm::OrderInputs(*signature, feed));
            return OrFail(executable->Call(inputs, flags.ForCall(profile)));
          },
          executable->target() == "cpu", std::bind_front(&vm::Executable::Call, executable)};
}

ExitStatus RunCommand::DescribeCompiled() const {
  PrintText(DescribeExecutable(model()));
  return ExitStatus::kSuccess;
}

void RunCommand::Measure(const Runner& runner, const Feed& feed) const {
  if (benchmark_) {
    PrintText(FormatLatencies(Repeat(repetition_, [&] { runner.call(feed, nullptr); })));
  }
  if (!profile_ && trace_.empty()) return;
  Repetition repetition = repetition_;
  if (!profile_) repetition.runs = 1;
  std::vector<Profile> calls;
  size_t made = 0;
  Repeat(repetition, [&] {
    Profile call;
    runner.call(feed, &call);
    const bool warm = ++made > static_cast<size_t>(repetition.warmup_runs);
    if (warm && calls.size() < kMostProfiles) calls.push_back(std::move(call));
  });
  if (profile_) {
    std::optional<MachineLimits> limits;
    if (runner.is_on_cpu) limits = MachineLimits::Measure(flags_.load.threads);
    PrintText(FormatProfiles(calls, limits));
  }
  if (!trace_.empty()) WriteOrPrint(trace_, FormatTrace(calls.back()));
}

ExitStatus RunCommand::Run(const Runner& runner) const {
  const vm::Signature& signature = runner.signature;
  const bool measures = benchmark_ || profile_;
  const bool prints = !measures && flags_.expected_outputs.empty();
  const OutputPlan plan(outputs_.empty() ? std::vector<std::string>{prints ? "-" : ""} : outputs_,
                        signature.outputs);
  Feed feed = ReadInputs(flags_.inputs, signature, {.seed = flags_.load.seed.value_or(0)});
  const PortValues expected = ReadExpectedOutputs(flags_.expected_outputs, signature);

  const std::vector<HostValue> results =
      series_.is_wanted() ? series_.Run(runner, flags_, feed) : runner.call(feed, nullptr);
  PrintText(plan.Write(results, max_printed_elements_));
  const std::vector<std::string> differences =
      FindDifferences(signature, results, expected, flags_.tolerance);
  for (const std::string& line : differences) PrintText(absl::StrCat("[FAILED] ", line, "\n"));
  if (!differences.empty()) return ExitStatus::kResultsDiffer;
  if (!flags_.expected_outputs.empty()) {
    const auto compared =
        std::ranges::count_if(expected, [](const auto& v) { return v.has_value(); });
    PrintText(absl::StrCat("[SUCCESS] ", compared, " of ", expected.size(),
                           " outputs compared, and all match\n"));
  }
  if (measures || !trace_.empty()) {
    Measure(series_.is_wanted() ? series_.BeforeLastCall(runner, flags_, feed) : runner, feed);
  }
  return ExitStatus::kSuccess;
}

}  // namespace weft::tools
