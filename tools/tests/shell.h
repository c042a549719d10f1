#ifndef WEFT_TOOLS_TESTS_SHELL_H_
#define WEFT_TOOLS_TESTS_SHELL_H_

#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace weft::tools {

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;
};

// Runs commands as a user would: in an empty folder, with the tools on PATH. $DATA is the project's
// testdata folder.
class ShellTest : public testing::Test {
 protected:
  void SetUp() override;

  Outcome Run(const std::string& command) const;
  // Expects exit status 0, and returns the standard output.
  std::string Succeed(const std::string& command) const;
  // Expects exit status 2, one message that has each of `causes`, no other output and no new file.
  void ExpectRefusal(const std::string& command, const std::vector<std::string>& causes) const;

  void Write(const std::string& name, const std::string& contents) const;
  // Writes NAME.onnxtxt, given the graph without its name.
  void WriteModel(const std::string& name, const std::string& graph) const;

 private:
  std::string folder_;
};

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

}  // namespace weft::tools

#endif  // WEFT_TOOLS_TESTS_SHELL_H_
