#include "tools/processes.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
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

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "weft-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) Fail("cannot create ", path_, ": ", std::strerror(errno));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Coprocess::~Coprocess() {
  if (child_ != 0) Stop();
}

void Coprocess::Start() {
  std::vector<char*> pointers;
  for (std::string& argument : arguments_) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    Fail("cannot start a process: ", std::strerror(errno));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (folder_ / "errors").c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    Fail("cannot run ", arguments_[0], ": ", std::strerror(error));
  }
  child_ = child;
  socket_ = ends[0];
}

int Coprocess::Stop() {
  close(socket_);
  int status = 0;
  waitpid(std::exchange(child_, 0), &status, 0);
  return status;
}

std::string Coprocess::Ask(const std::string& line) {
  if (child_ == 0) Start();
  const std::string question = line + "\n";
  if (send(socket_, question.data(), question.size(), MSG_NOSIGNAL) == std::ssize(question)) {
    std::string answer;
    for (char next = 0; read(socket_, &next, 1) == 1; answer += next) {
      if (next == '\n') return answer;
    }
  }
  const int status = Stop();
  if (WIFSIGNALED(status)) Fail(arguments_[0], ": ", strsignal(WTERMSIG(status)));
  const std::string errors(absl::StripAsciiWhitespace(ReadFile(folder_ / "errors")));
  Fail(arguments_[0], ": ", errors.substr(errors.rfind('\n') + 1));
}

}  // namespace weft::tools
