#include "tools/tests/shell.h"

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>

#include "base/file.h"

namespace weft::tools {

void ShellTest::SetUp() {
  folder_ = testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  std::filesystem::remove_all(folder_);
  std::filesystem::create_directories(folder_);
}

Outcome ShellTest::Run(const std::string& command) const {
  WriteFile(folder_ + ".sh", "set -o pipefail; PATH=$PWD/tools:$PATH; DATA=$PWD/testdata; cd " +
                                 folder_ + "\n" + command + "\n");
  const std::string line = "bash " + folder_ + ".sh >" + folder_ + ".out 2>" + folder_ + ".err";
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, ReadFile(folder_ + ".out"),
          ReadFile(folder_ + ".err")};
}

std::string ShellTest::Succeed(const std::string& command) const {
  const Outcome outcome = Run(command);
  EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.out << outcome.err;
  return outcome.out;
}

void ShellTest::ExpectRefusal(const std::string& command,
                              const std::vector<std::string>& causes) const {
  SCOPED_TRACE(command);
  const std::string files_before = Succeed("ls -AR");
  const Outcome outcome = Run(command);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.out, "");
  EXPECT_TRUE(outcome.err.starts_with("weft-")) << outcome.err;
  EXPECT_EQ(outcome.err.find(": error: "), outcome.err.rfind(": error: ")) << outcome.err;
  EXPECT_PRED_FORMAT2(testing::IsNotSubstring, "internal error", outcome.err);
  for (const std::string& cause : causes) EXPECT_MENTIONS(outcome.err, cause);
  EXPECT_EQ(Succeed("ls -AR"), files_before);
}

void ShellTest::Write(const std::string& name, const std::string& contents) const {
  WriteFile(folder_ + "/" + name, contents);
}

void ShellTest::WriteModel(const std::string& name, const std::string& graph) const {
  Write(name + ".onnxtxt", "<ir_version: 10, opset_import: [\"\" : 21]>\ng " + graph);
}

}  // namespace weft::tools
