#ifndef WEFT_TOOLS_PROCESSES_H_
#define WEFT_TOOLS_PROCESSES_H_

#include <sys/types.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace weft::tools {

// Runs `work` in a copy of this process, which must have no other thread. An error has the message
// of what it threw, or describes its crash.
absl::StatusOr<std::string> RunInChild(const std::function<std::string()>& work);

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

// A program from PATH that answers each line of its standard input with one of standard output.
// It starts at the first question, and again at the one after its death.
class Coprocess {
 public:
  explicit Coprocess(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {}
  Coprocess(const Coprocess&) = delete;
  Coprocess& operator=(const Coprocess&) = delete;
  ~Coprocess();

  // If the program ends instead, this fails with its last line of standard error.
  std::string Ask(const std::string& line);

 private:
  void Start();
  int Stop();  // Returns the status that waitpid gives.

  std::vector<std::string> arguments_;
  TemporaryFolder folder_;
  pid_t child_ = 0;
  int socket_ = -1;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_PROCESSES_H_
