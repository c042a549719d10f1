#include "tools/diff_command.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/status.h"
#include "tools/model_runners.h"
#include "tools/progress.h"
#include "tools/values/spec.h"

namespace weft::tools {
namespace {

constexpr char kStored[] = "stored";
constexpr char kInterpreter[] = "interpreter";
constexpr char kUnoptimized[] = "O0";

// Not 1, which would hide faults in broadcasting and in strides.
constexpr int64_t kRandomOpenSize = 3;

}  // namespace

DiffCommand::DiffCommand(CommandLine& command_line) {
  command_line.Option("MODEL", "",
                      "Models, case folders in the layout of ONNX's backend tests, or "
                      "folders of those",
                      Append(paths_));
  command_line.Option("--against", "WHAT",
                      "One or more of stored, interpreter and O0. Default: stored if there are "
                      "such outputs, else interpreter",
                      AppendCommaSeparated(references_));
  command_line.Switch("--interpret", "Check the interpreter instead of compiled code",
                      [this] { interpret_ = true; });
  command_line.Switch("--bisect", "Find the pass at which a difference begins",
                      [this] { bisect_ = true; });
  command_line.Switch("-q,--quiet", "Do not list what passes", [this] { quiet_ = true; });
  call_.AddTo(command_line);
  compile_.AddModelFlags(command_line);
  compile_.AddCompilerFlags(command_line);
}

std::vector<CaseFolder> DiffCommand::ListCases() const {
  std::vector<CaseFolder> cases;
  for (const std::string& path : paths_) {
    if (!std::filesystem::is_directory(path)) {
      cases.push_back({.path = path, .model = path});
      continue;
    }
    if (!call_.inputs.empty() || !call_.expected_outputs.empty()) {
      Fail("--input and --expected_output are for a model file, but ", path, " is a folder");
    }
    for (CaseFolder& folder : FindCases(path)) cases.push_back(std::move(folder));
  }
  return cases;
}

Runner DiffCommand::OpenSubject(const std::string& model) const {
  if (interpret_) return InterpretModel(model, compile_.model(), call_);
  if (model.ends_with(".weftx")) compile_.RequireUnused(model);
  return CompileModel(model, compile_.model(), compile_.compile(), call_);
}

Runner DiffCommand::OpenReference(const std::string& reference, const std::string& model) const {
  if (model.ends_with(".weftx")) Fail("an executable can only be compared with --expected_output");
  if (reference == kInterpreter) {
    if (interpret_) Fail("--interpret needs stored outputs, or --against=O0");
    return InterpretModel(model, compile_.model(), call_);
  }
  return CompileModel(model, compile_.model(), {.optimization_level = 0}, call_);
}

DataSet DiffCommand::DataSetFromFlags(const vm::Signature& signature) const {
  const std::vector<std::string> all_random(signature.inputs.size(), "random");
  return {ReadInputs(call_.inputs.empty() ? all_random : call_.inputs, signature,
                     {*call_.load.seed, kRandomOpenSize}),
          ReadExpectedOutputs(call_.expected_outputs, signature)};
}

std::string DiffCommand::Bisect(const std::string& model, const Feed& feed,
                                const PortValues& expected) const {
  if (interpret_ || model.ends_with(".weftx")) Fail("--bisect needs a model to compile");
  std::vector<std::pair<std::string, Module>> steps;
  CompileOptions options = compile_.compile();
  options.after_pass = [&](const std::string& pass, const Module& module, double) {
    // The call may compile a variant, which is then the one to examine.
    if (!steps.empty() && steps.back().first == kEmitStep) steps.clear();
    steps.emplace_back(pass, module);
  };
  const Runner runner = CompileModel(model, compile_.model(), options, call_);
  runner.call(feed, nullptr);
  const auto culprit = std::ranges::partition_point(steps, [&](const auto& step) {
    const auto results = InterpretModule(step.second, feed, call_, options.assume_shapes);
    return results.ok() &&
           FindDifferences(runner.signature, *results, expected, call_.tolerance).empty();
  });
  if (culprit == steps.begin()) return "the difference is there before any optimization";
  if (culprit == steps.end()) return "the difference begins in code generation";
  return absl::StrCat("the difference begins at pass ", culprit - steps.begin() + 1, ", ",
                      culprit->first);
}

std::vector<std::string> DiffCommand::Check(const CaseFolder& folder) const {
  const Runner subject = OpenSubject(folder.model);
  std::map<std::string, Runner> opened;
  std::vector<std::string> lines;

  const auto check = [&](const DataSet& data, const std::string& label) {
    const bool has_stored =
        std::ranges::any_of(data.outputs, [](const auto& value) { return value.has_value(); });
    const std::vector<HostValue> results = subject.call(data.inputs, nullptr);
    std::vector<std::string> references = references_;
    if (references.empty()) references = {has_stored ? kStored : kInterpreter};
    for (const std::string& reference : references) {
      PortValues expected = data.outputs;
      if (reference != kStored) {
        if (!opened.contains(reference)) opened[reference] = OpenReference(reference, folder.model);
        const std::vector<HostValue> values =
            WithContext(reference, [&] { return opened[reference].call(data.inputs, nullptr); });
        expected.assign(values.begin(), values.end());
      } else if (!has_stored) {
        Fail("there are no stored outputs to compare with");
      }
      std::vector<std::string> differences =
          FindDifferences(subject.signature, results, expected, call_.tolerance);
      if (bisect_ && !differences.empty())
        differences.push_back(Bisect(folder.model, data.inputs, expected));
      for (const std::string& difference : differences) {
        lines.push_back(absl::StrCat(label, "against ", reference, ": ", difference));
      }
    }
  };

  if (folder.data_sets.empty()) check(DataSetFromFlags(subject.signature), "");
  for (const std::string& path : folder.data_sets) {
    const DataSet data = ReadDataSet(path, subject.signature);
    const std::string name = std::filesystem::path(path).filename();
    WithContext(name, [&] { check(data, name + ", "); });
  }
  return lines;
}

ExitStatus DiffCommand::Run() {
  Require(paths_.empty() ? "" : paths_[0], "MODEL");
  for (const std::string& reference : references_) {
    if (reference != kStored && reference != kInterpreter && reference != kUnoptimized) {
      Fail("--against: '", reference, "' is not stored, interpreter or O0");
    }
  }
  if (!call_.load.seed) call_.load.seed = 0;  // Both sides must draw the same numbers.

  const std::vector<CaseFolder> cases = ListCases();
  int differing = 0;
  int refused = 0;
  for (const CaseFolder& folder : cases) {
    ShowProgress(
        absl::StrCat("[", &folder - cases.data() + 1, "/", cases.size(), "] ", folder.path));
    const absl::StatusOr<std::vector<std::string>> lines = Catch([&] { return Check(folder); });
    if (!lines.ok()) {
      if (cases.size() == 1) OrFail(lines.status());
      ++refused;
      PrintText(absl::StrCat("ERROR ", folder.path, ": ", lines.status().message(), "\n"));
    } else if (!lines->empty()) {
      ++differing;
      PrintText(absl::StrCat("DIFFER ", folder.path, ": ", absl::StrJoin(*lines, "\n  "), "\n"));
    } else if (!quiet_) {
      PrintText(absl::StrCat("PASS ", folder.path, "\n"));
    }
  }
  PrintText(absl::StrCat(std::ssize(cases) - differing - refused, " passed, ", differing,
                         " differ, ", refused, " errors\n"));
  if (refused > 0) return ExitStatus::kError;
  return differing > 0 ? ExitStatus::kResultsDiffer : ExitStatus::kSuccess;
}

}  // namespace weft::tools
