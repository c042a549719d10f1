// Usage: check_case EXECUTABLE CASE_FOLDER
//
// Runs an executable on a case's data sets. It needs only the VM, so it builds for other machines.
// The exit status is 3 if a call breaks an assumption. Calls that override a default are left out.

#include <algorithm>
#include <iostream>
#include <string>

#include "base/error.h"
#include "base/status.h"
#include "tools/values/case_folder.h"
#include "tools/values/compare.h"
#include "vm/executable.h"

namespace weft::tools {
namespace {

void Check(const std::string& executable_path, const std::string& case_path) {
  const auto executable = OrFail(vm::Executable::LoadFile(executable_path, {.seed = 0}));
  const vm::Signature& signature = *OrFail(vm::FindSignature(*executable, ""));
  const CaseFolder folder = FindCases(case_path).front();
  if (folder.data_sets.empty()) Fail("it has no data sets");
  for (const std::string& path : folder.data_sets) {
    const DataSet data = ReadDataSet(path, signature);
    const auto overrides = [&](const std::string& name) { return data.inputs.contains(name); };
    if (std::ranges::any_of(signature.default_names, overrides)) continue;
    const auto results = OrFail(executable->Call(OrFail(vm::OrderInputs(signature, data.inputs))));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!data.outputs[i]) continue;
      if (const auto difference = FindDifference(results[i], *data.outputs[i])) {
        Fail(path, ": output '", signature.outputs[i].name, "': ", *difference);
      }
    }
  }
}

}  // namespace
}  // namespace weft::tools

int main(int argc, char** argv) {
  const absl::Status status = weft::Catch([&] {
    if (argc != 3) weft::Fail("usage: check_case EXECUTABLE CASE_FOLDER");
    weft::tools::Check(argv[1], argv[2]);
  });
  if (absl::IsFailedPrecondition(status)) return 3;
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
