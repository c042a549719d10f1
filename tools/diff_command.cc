#include "tools/diff_command.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/status.h"
#include "nlohmann/json.hpp"
#include "tools/processes.h"
#include "tools/progress.h"
#include "tools/values/spec.h"

namespace weft::tools {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr char kStored[] = "stored";
// Not 1, which would hide faults in broadcasting and in strides.
constexpr int64_t kRandomOpenSize = 3;

// Names from a model need not be valid UTF-8.
std::string ToText(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string Describe(const Json& differences) {
  std::vector<std::string> lines;
  for (const Json& difference : differences) {
    const std::string data_set = difference.value("data_set", "");
    for (const Json& message : difference.at("messages")) {
      lines.push_back(absl::StrCat(data_set, data_set.empty() ? "" : ", ", "against ",
                                   difference.value("against", ""), ": ",
                                   message.get<std::string>()));
    }
  }
  return absl::StrJoin(lines, "\n  ");
}

std::string UnusedCaseFolder(const fs::path& parent) {
  for (int number = 0;; ++number) {
    const fs::path folder = parent / absl::StrCat("case_", number);
    if (!fs::exists(folder)) return folder;
  }
}

}  // namespace

DiffCommand::DiffCommand(CommandLine& command_line) {
  command_line.Option("MODEL", "",
                      "Models, case folders in the layout of ONNX's backend tests, or "
                      "folders of those",
                      Append(paths_));
  command_line.Option("--subject", "SIDE",
                      "What to check: compiled (default; as the flags say), interpreter, O0 to O3, "
                      "cpu, cuda, cuda-sim, onnxruntime or onnx-reference",
                      Store(subject_));
  command_line.Option("--against", "SIDE",
                      "One or more of those, or stored. Default: stored if there are such outputs, "
                      "else interpreter",
                      AppendCommaSeparated(references_));
  command_line.Switch("--interpret", "The same as --subject=interpreter",
                      [this] { subject_ = kInterpreterSide; });
  command_line.Option("--python", "PROGRAM", "Has onnxruntime or onnx. Default: python3",
                      Store(sides_.python));
  command_line.Switch("--bisect", "Find the node and the pass at which a difference begins",
                      [this] { bisect_ = true; });
  command_line.Option("-o,--output", "DIR", "Bisect, and write each minimal case as DIR/case_N",
                      Store(cases_folder_));
  command_line.Switch("--isolate", "Run each model in a fresh process",
                      [this] { isolate_ = true; });
  command_line.Option("--json", "FILE", "Also write the report as JSON", Store(json_file_));
  command_line.Switch("-q,--quiet", "Do not list what passes", [this] { quiet_ = true; });
  sides_.call.AddTo(command_line);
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
    if (!sides_.call.inputs.empty() || !sides_.call.expected_outputs.empty()) {
      Fail("--input and --expected_output are for a model file, but ", path, " is a folder");
    }
    for (CaseFolder& folder : FindCases(path)) cases.push_back(std::move(folder));
  }
  return cases;
}

Runner DiffCommand::Open(const std::string& side, const std::string& model) const {
  if (model.ends_with(".weftx")) {
    if (side != kCompiledSide) Fail("an executable can only be compared with --expected_output");
    compile_.RequireUnused(model);
  }
  return sides_.Open(side, model, compile_.model());
}

DataSet DiffCommand::DataSetFromFlags(const vm::Signature& signature) const {
  const CallFlags& call = sides_.call;
  const std::vector<std::string> all_random(signature.inputs.size(), "random");
  return {ReadInputs(call.inputs.empty() ? all_random : call.inputs, signature,
                     {call.load.seed.value_or(0), kRandomOpenSize}),
          ReadExpectedOutputs(call.expected_outputs, signature)};
}

void DiffCommand::Explain(Trial trial, std::string reference, Json& difference) const {
  if (trial.path.ends_with(".weftx")) Fail("--bisect needs a model to compile");
  const auto say = [&](const auto&... parts) {
    difference["messages"].push_back(absl::StrCat(parts...));
  };
  const TemporaryFolder scratch;
  const std::string folder =
      cases_folder_.empty() ? scratch / "case" : UnusedCaseFolder(cases_folder_);
  // Stored outputs say nothing about the values inside a model.
  if (reference == kStored) reference = kInterpreterSide;
  if (!trial.path.ends_with(".weft") && reference != subject_) {
    const auto found =
        Catch([&] { return FindDivergence(trial, sides_, subject_, reference, folder); });
    if (!found.ok()) {
      say("no node can be named: ", found.status().message());
    } else if (const std::optional<Divergence>& divergence = *found) {
      trial = divergence->trial;
      difference["node"] = divergence->node;
      say("the first to diverge from ", reference, " is ", divergence->node);
      if (!cases_folder_.empty()) {
        difference["case"] = folder;
        say(folder, " shows it with ", divergence->node_count, " of the model's nodes");
      }
    }
  }
  if (const std::optional<CompileOptions> options = sides_.OptionsOf(subject_)) {
    const Origin origin = FindOrigin(trial, *options, sides_.call);
    difference["pass"] = origin.pass;
    say(origin.description);
  }
}

Json DiffCommand::Check(const CaseFolder& folder) const {
  const Runner subject = Open(subject_, folder.model);
  std::map<std::string, Runner> opened;
  Json differences = Json::array();
  const auto check = [&](const DataSet& data, const std::string& label) {
    const bool has_stored =
        std::ranges::any_of(data.outputs, [](const auto& value) { return value.has_value(); });
    const std::vector<HostValue> results = subject.call(data.inputs, nullptr);
    std::vector<std::string> references = references_;
    if (references.empty()) references = {has_stored ? kStored : kInterpreterSide};
    for (const std::string& reference : references) {
      PortValues expected = data.outputs;
      if (reference == subject_) Fail(subject_, " needs stored outputs, or --against=O0");
      if (reference != kStored) {
        if (!opened.contains(reference)) opened[reference] = Open(reference, folder.model);
        const std::vector<HostValue> values =
            WithContext(reference, [&] { return opened[reference].call(data.inputs, nullptr); });
        expected.assign(values.begin(), values.end());
      } else if (!has_stored) {
        Fail("there are no stored outputs to compare with");
      }
      const std::vector<std::string> messages =
          FindDifferences(subject.signature, results, expected, sides_.call.tolerance);
      if (messages.empty()) continue;
      differences.push_back({{"data_set", label}, {"against", reference}, {"messages", messages}});
      if (bisect_ || !cases_folder_.empty()) {
        Explain({folder.model, compile_.model(), data.inputs, expected}, reference,
                differences.back());
      }
    }
  };
  if (folder.data_sets.empty()) check(DataSetFromFlags(subject.signature), "");
  for (const std::string& path : folder.data_sets) {
    const DataSet data = ReadDataSet(path, subject.signature);
    const std::string name = fs::path(path).filename();
    WithContext(name, [&] { check(data, name); });
  }
  return differences;
}

Json DiffCommand::CheckMaybeInChild(const CaseFolder& folder) const {
  if (!isolate_) return Check(folder);
  return Json::parse(OrFail(RunInChild([&] {
    // The child ends without running destructors.
    const absl::Cleanup stop_python = [&] { sides_.running_python.reset(); };
    return ToText(Check(folder));
  })));
}

ExitStatus DiffCommand::Run(const decltype(CompileOptions::after_pass)& observer) {
  Require(paths_.empty() ? "" : paths_[0], "MODEL");
  WithContext("--subject", [&] { Sides::Require(subject_); });
  for (const std::string& reference : references_) {
    if (reference != kStored) WithContext("--against", [&] { Sides::Require(reference); });
  }
  sides_.compiled = compile_.compile();
  if (observer) sides_.compiled.after_pass = observer;
  // Both sides must draw the same numbers.
  if (!sides_.call.load.seed) sides_.call.load.seed = 0;
  const std::vector<CaseFolder> cases = ListCases();
  Json entries = Json::array();
  std::map<std::string, int> counts = {{"PASS", 0}, {"DIFFER", 0}, {"ERROR", 0}};
  for (const CaseFolder& folder : cases) {
    ShowProgress(absl::StrCat("[", entries.size() + 1, "/", cases.size(), "] ", folder.path));
    Json entry = {{"path", folder.path}};
    const absl::Status status =
        Catch([&] { entry.emplace("differences", CheckMaybeInChild(folder)); });
    if (cases.size() == 1 && json_file_.empty()) OrFail(status);
    const std::string details =
        status.ok() ? Describe(entry["differences"]) : std::string(status.message());
    const std::string verdict = !status.ok() ? "ERROR" : details.empty() ? "PASS" : "DIFFER";
    ++counts[verdict];
    entry["verdict"] = verdict;
    if (!status.ok()) entry["error"] = details;
    entries.push_back(std::move(entry));
    if (json_file_ == "-" || (quiet_ && verdict == "PASS")) continue;
    PrintText(absl::StrCat(verdict, " ", folder.path, details.empty() ? "" : ": ", details, "\n"));
  }
  if (json_file_ != "-") {
    PrintText(absl::StrCat(counts["PASS"], " passed, ", counts["DIFFER"], " differ, ",
                           counts["ERROR"], " errors\n"));
  }
  if (!json_file_.empty())
    WriteOrPrint(json_file_, ToText({{"cases", entries}, {"counts", counts}}));
  if (counts["ERROR"] > 0) return ExitStatus::kError;
  return counts["DIFFER"] > 0 ? ExitStatus::kResultsDiffer : ExitStatus::kSuccess;
}

}  // namespace weft::tools
