#include "tools/processes.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/status.h"

namespace weft::tools {

absl::StatusOr<std::string> RunInChild(const std::function<std::string()>& work) {
  const TemporaryFolder folder;
  for (const char* name : {"errors", "result"}) WriteFile(folder / name, "");
  const pid_t child = fork();
  if (child < 0) Fail("cannot start a process: ", std::strerror(errno));
  if (child == 0) {
    if (std::freopen((folder / "errors").c_str(), "w", stderr) == nullptr) _exit(1);
    std::setvbuf(stderr, nullptr, _IONBF, 0);
    const absl::Status status = Catch([&] { WriteFile(folder / "result", work()); });
    std::fwrite(status.message().data(), 1, status.message().size(), stderr);
    _exit(status.ok() ? 0 : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  const std::string errors = ReadFile(folder / "errors");
  if (WIFSIGNALED(status)) return absl::UnknownError(errors + strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0) return absl::UnknownError(absl::StripAsciiWhitespace(errors));
  std::fputs(errors.c_str(), stderr);
  return ReadFile(folder / "result");
}

void RunProgram(std::vector<std::string> arguments) {
  std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  // The child only replaces itself, so other threads do no harm.
  const absl::StatusOr<std::string> outcome = RunInChild([&]() -> std::string {
    execvp(pointers[0], pointers.data());
    Fail("cannot run it: ", std::strerror(errno));
  });
  const std::string_view errors = outcome.status().message();
  if (!outcome.ok()) Fail(arguments[0], ": ", errors.substr(errors.rfind('\n') + 1));
}

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "weft-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) Fail("cannot create ", path_, ": ", std::strerror(errno));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace weft::tools
