#ifndef WEFT_TOOLS_PROCESSES_H_
#define WEFT_TOOLS_PROCESSES_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace weft::tools {

// Runs `work` in a copy of this process, which must have no other thread. An error has the message
// of what it threw, or describes its crash.
absl::StatusOr<std::string> RunInChild(const std::function<std::string()>& work);

// Runs a program from PATH. If that fails, so does this, with its last line of standard error.
void RunProgram(std::vector<std::string> arguments);

// A new folder, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_PROCESSES_H_
