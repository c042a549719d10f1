#ifndef WEFT_TOOLS_DIFF_COMMAND_H_
#define WEFT_TOOLS_DIFF_COMMAND_H_

#include <string>
#include <vector>

#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/runner.h"
#include "tools/values/case_folder.h"

namespace weft::tools {

// weft-diff: checks each model, compiled or interpreted, against one or more references.
class DiffCommand {
 public:
  explicit DiffCommand(CommandLine& command_line);

  ExitStatus Run();

 private:
  // A case without data sets takes its inputs from the flags.
  std::vector<CaseFolder> ListCases() const;
  Runner OpenSubject(const std::string& model) const;
  Runner OpenReference(const std::string& reference, const std::string& model) const;
  DataSet DataSetFromFlags(const vm::Signature& signature) const;
  // Says at which step of the compilation the results first differ from `expected`.
  std::string Bisect(const std::string& model, const Feed& feed, const PortValues& expected) const;
  // Returns a line for each difference.
  std::vector<std::string> Check(const CaseFolder& folder) const;

  std::vector<std::string> paths_;
  std::vector<std::string> references_;
  bool interpret_ = false;
  bool bisect_ = false;
  bool quiet_ = false;
  CallFlags call_;
  CompileFlags compile_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_DIFF_COMMAND_H_
