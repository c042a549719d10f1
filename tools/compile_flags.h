#ifndef WEFT_TOOLS_COMPILE_FLAGS_H_
#define WEFT_TOOLS_COMPILE_FLAGS_H_

#include <string>
#include <vector>

#include "compiler/compiler.h"
#include "compiler/session.h"
#include "tools/command_line.h"

namespace weft::tools {

// The flags of every tool that reads or compiles a model.
class CompileFlags {
 public:
  // Those that fix inputs as the model is read.
  void AddModelFlags(CommandLine& command_line);
  void AddCompilerFlags(CommandLine& command_line);

  const ImportOptions& model() const { return model_; }
  // With the observers that the flags ask for, which report to standard error.
  CompileOptions compile() const;

  // Fails if a flag was given, since it could have no effect on the executable at `path`.
  void RequireUnused(const std::string& path) const;

 private:
  void Option(CommandLine& command_line, const std::string& name, const std::string& placeholder,
              const std::string& help, CommandLine::Handler handle);
  void Switch(CommandLine& command_line, const std::string& name, const std::string& help,
              bool& field, bool value);

  ImportOptions model_;
  CompileOptions compile_;
  std::vector<std::string> print_after_;
  std::string dump_folder_;
  bool time_passes_ = false;
  std::string last_used_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_COMPILE_FLAGS_H_
