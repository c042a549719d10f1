#ifndef WEFT_TOOLS_DIFF_COMMAND_H_
#define WEFT_TOOLS_DIFF_COMMAND_H_

#include <string>
#include <vector>

#include "nlohmann/json_fwd.hpp"
#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/diff_search.h"
#include "tools/values/case_folder.h"

namespace weft::tools {

// weft-diff: checks each model, run one way, against one or more references.
class DiffCommand {
 public:
  explicit DiffCommand(CommandLine& command_line);

  // `observer`, if given, sees the IR of the compiled side after each pass.
  ExitStatus Run(const decltype(CompileOptions::after_pass)& observer = {});

 private:
  // A case without data sets takes its inputs from the flags.
  std::vector<CaseFolder> ListCases() const;
  Runner Open(const std::string& side, const std::string& model) const;
  DataSet DataSetFromFlags(const vm::Signature& signature) const;
  // Adds the node and the pass at which `trial` goes wrong to `difference`.
  void Explain(Trial trial, std::string reference, nlohmann::json& difference) const;
  // Returns a list of differences, as --json writes it.
  nlohmann::json Check(const CaseFolder& folder) const;
  nlohmann::json CheckMaybeInChild(const CaseFolder& folder) const;

  std::vector<std::string> paths_;
  std::string subject_ = kCompiledSide;
  std::vector<std::string> references_;
  bool bisect_ = false;
  bool isolate_ = false;
  bool quiet_ = false;
  std::string cases_folder_;
  std::string json_file_;
  Sides sides_;
  CompileFlags compile_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_DIFF_COMMAND_H_
