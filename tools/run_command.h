#ifndef WEFT_TOOLS_RUN_COMMAND_H_
#define WEFT_TOOLS_RUN_COMMAND_H_

#include <cstdint>
#include <string>
#include <vector>

#include "tools/command_line.h"
#include "tools/runner.h"
#include "tools/series.h"
#include "tools/timing.h"

namespace weft::tools {

// What weft-run and weft-vm have in common: everything but how the model is loaded.
class RunCommand {
 public:
  explicit RunCommand(CommandLine& command_line);

  const std::string& model() const;
  const CallFlags& flags() const { return flags_; }
  bool wants_cuda() const { return wants_cuda_; }

  bool wants_info() const { return wants_info_; }

  // These take the model as a compiled executable.
  Runner LoadCompiled() const;
  ExitStatus DescribeCompiled() const;

  ExitStatus Run(const Runner& runner) const;

 private:
  void SetDevice(const std::string& device);
  void Measure(const Runner& runner, const Feed& feed) const;

  std::string model_;
  CallFlags flags_;
  Series series_;
  bool wants_cuda_ = false;
  bool wants_info_ = false;
  std::vector<std::string> outputs_;
  int64_t max_printed_elements_ = 1024;
  bool benchmark_ = false;
  bool profile_ = false;
  std::string trace_;
  Repetition repetition_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_RUN_COMMAND_H_
