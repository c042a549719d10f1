#include "tools/fuzz/check.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/status.h"
#include "importer/importer.h"

namespace weft::fuzz {
namespace {

constexpr int kProcessorSeconds = 60;

void Check(const TestCase& test, const SessionOptions& options) {
  const std::string text = ToOnnxText(test);
  const auto source = [&](const ImportOptions& import) {
    return OrFail(ImportOnnxText(text, import));
  };
  const auto session = OrFail(Session::Create(source, options));
  for (const Tensors& data : test.data_sets) {
    std::vector<HostValue> inputs;
    for (const std::string& name : InputsOf(test)) inputs.emplace_back(data.at(name));
    const std::vector<HostValue> results = OrFail(session->Call(inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& expected = data.at(test.outputs[i]);
      if (const auto difference =
              tools::FindDifference(results[i], expected, ToleranceFor(expected))) {
        Fail("output '", test.outputs[i], "': ", *difference);
      }
    }
  }
}

[[noreturn]] void CheckAndReport(const TestCase& test, const SessionOptions& options, int channel) {
  // Processor time, unlike the clock's, does not run out on a busy machine.
  const rlimit limit = {kProcessorSeconds, kProcessorSeconds};
  setrlimit(RLIMIT_CPU, &limit);
  dup2(channel, STDERR_FILENO);  // For the message of a crash.
  const absl::Status status = Catch([&] { Check(test, options); });
  [[maybe_unused]] const ssize_t written =
      write(channel, status.message().data(), status.message().size());
  _exit(status.ok() ? 0 : 1);
}

}  // namespace

std::optional<std::string> FindFailure(const TestCase& test, const SessionOptions& options) {
  int channel[2];
  const pid_t child = pipe(channel) == 0 ? fork() : -1;
  if (child < 0) Fail("cannot start a process: ", std::strerror(errno));
  if (child == 0) CheckAndReport(test, options, channel[1]);
  close(channel[1]);
  std::string message;
  char block[4096];
  for (ssize_t count = 0; (count = read(channel[0], block, sizeof block)) > 0;)
    message.append(block, count);
  close(channel[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) return absl::StrCat(message, strsignal(WTERMSIG(status)));
  return WEXITSTATUS(status) == 0 ? std::nullopt : std::optional(message);
}

}  // namespace weft::fuzz
