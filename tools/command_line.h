#ifndef WEFT_TOOLS_COMMAND_LINE_H_
#define WEFT_TOOLS_COMMAND_LINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace CLI {
class App;
}

namespace weft::tools {

enum class ExitStatus { kSuccess = 0, kResultsDiffer = 1, kError = 2 };

// What every tool's main function does: flags, help, errors and the exit status.
class CommandLine {
 public:
  using Handler = std::function<void(const std::string& value)>;

  CommandLine(std::string name, std::string summary, const std::vector<std::string>& examples);
  ~CommandLine();

  // The heading in --help for the flags that are added next.
  void Section(std::string title);

  // `names` is as "-o,--output", with words joined by "-"; users may type "_" instead. A name
  // without dashes is a positional argument. `handle` sees each use, and may Fail.
  void Option(const std::string& names, const std::string& placeholder, const std::string& help,
              Handler handle);
  void Switch(const std::string& names, const std::string& help, std::function<void()> handle);

  // Parses the arguments and runs `body`, from the user's folder if under `bazel run`. Any error,
  // even a crash, ends as a message and ExitStatus::kError.
  int Run(int argc, char** argv, const std::function<ExitStatus()>& body);

 private:
  std::unique_ptr<CLI::App> app_;
  std::string section_ = "Options";
};

// Handlers. A flag that holds one value keeps the last that it is given.
CommandLine::Handler Store(std::string& value);
CommandLine::Handler StoreOnce(std::string& value);
CommandLine::Handler Append(std::vector<std::string>& values);
CommandLine::Handler AppendCommaSeparated(std::vector<std::string>& values);

// For handlers: these fail with a message that says what was expected.
int64_t ParseInteger(std::string_view text, int64_t lowest, int64_t highest = INT64_MAX);
double ParseNonNegative(std::string_view text);

// Fails with "missing WHAT" if `value` is empty.
void Require(const std::string& value, std::string_view what);

// Writes to standard output, and fails if that is closed or full.
void PrintText(std::string_view text);

// Writes a file, or for "-" prints.
void WriteOrPrint(const std::string& path, std::string_view contents);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_COMMAND_LINE_H_
