#include "tools/command_line.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "base/file.h"
#include "base/status.h"
#include "tools/progress.h"

namespace weft::tools {
namespace {

void ReportCrash(int signal) {
  char message[] = "internal error: Weft crashed with signal 00; please report this\n";
  char* digits = std::strchr(message, '0');
  digits[0] = static_cast<char>('0' + signal / 10);
  digits[1] = static_cast<char>('0' + signal % 10);
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
  _exit(static_cast<int>(ExitStatus::kError));
}

void TurnSignalsIntoErrors() {
  // Writes then fail, and say why.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  static char spare_stack[1 << 16];  // The crash may be a stack overflow.
  const stack_t stack = {.ss_sp = spare_stack, .ss_size = sizeof spare_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = ReportCrash;
  action.sa_flags = SA_ONSTACK;
  for (int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP}) {
    sigaction(signal, &action, nullptr);
  }
}

// In the reversed order that CLI11 takes.
std::vector<std::string> NormalizeArguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string argument = argv[i];
    if (argument.starts_with("--")) {
      const size_t equals = std::min(argument.find('='), argument.size());
      std::replace(argument.data(), argument.data() + equals, '_', '-');
      // CLI11 would take the next argument for the value of "--flag=".
      if (equals + 1 == argument.size()) {
        arguments.emplace_back();
        argument.pop_back();
      }
    }
    arguments.push_back(std::move(argument));
  }
  return arguments;
}

}  // namespace

CommandLine::CommandLine(std::string name, std::string summary,
                         const std::vector<std::string>& examples)
    : app_(std::make_unique<CLI::App>(std::move(summary), std::move(name))) {
  app_->get_help_ptr()->group(section_);
  app_->set_version_flag("--version", app_->get_name() + " " WEFT_VERSION, "Print the release")
      ->group(section_);
  app_->get_formatter()->column_width(36);
  app_->get_formatter()->enable_footer_formatting(false);
  app_->footer(absl::StrCat("Examples:\n  ", absl::StrJoin(examples, "\n  "),
                            "\n\nExit status: 0 success, 1 results differ, 2 error."));
}

CommandLine::~CommandLine() = default;

void CommandLine::Section(std::string title) { section_ = std::move(title); }

void CommandLine::Option(const std::string& names, const std::string& placeholder,
                         const std::string& help, Handler handle) {
  const bool positional = !names.starts_with('-');
  const std::string flag = positional ? "" : names.substr(names.rfind(',') + 1);
  CLI::Option* option = app_->add_option(
      names,
      [flag, handle = std::move(handle)](const CLI::results_t& values) {
        for (const std::string& value : values) WithContext(flag, [&] { handle(value); });
        return true;
      },
      help);
  option->type_name("value")->option_text(placeholder)->group(section_)->take_all();
  if (positional) option->allow_extra_args();
}

void CommandLine::Switch(const std::string& names, const std::string& help,
                         std::function<void()> handle) {
  app_->add_flag_callback(names, std::move(handle), help)->group(section_);
}

int CommandLine::Run(int argc, char** argv, const std::function<ExitStatus()>& body) {
  TurnSignalsIntoErrors();
  const absl::StatusOr<ExitStatus> result = Catch([&] {
    if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
      std::filesystem::current_path(folder);
    }
    try {
      app_->parse(NormalizeArguments(argc, argv));
    } catch (const CLI::CallForHelp&) {
      PrintText(app_->help());
      return ExitStatus::kSuccess;
    } catch (const CLI::CallForVersion&) {
      PrintText(app_->version() + "\n");
      return ExitStatus::kSuccess;
    } catch (const CLI::ParseError& error) {
      Fail(absl::StripPrefix(error.what(), app_->get_name() + ": "), "; see --help");
    }
    return body();
  });
  EraseProgress();
  if (result.ok()) return static_cast<int>(*result);
  const std::string line =
      absl::StrCat(app_->get_name(), ": error: ", result.status().message(), "\n");
  std::fwrite(line.data(), 1, line.size(), stderr);
  return static_cast<int>(ExitStatus::kError);
}

CommandLine::Handler Store(std::string& value) {
  return [&value](const std::string& text) { value = text; };
}

CommandLine::Handler StoreOnce(std::string& value) {
  return [&value](const std::string& text) {
    if (!value.empty()) Fail("unexpected argument '", text, "' after '", value, "'; see --help");
    value = text;
  };
}

CommandLine::Handler Append(std::vector<std::string>& values) {
  return [&values](const std::string& text) { values.push_back(text); };
}

CommandLine::Handler AppendCommaSeparated(std::vector<std::string>& values) {
  return [&values](const std::string& text) {
    for (std::string_view part : absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty())) {
      values.emplace_back(part);
    }
  };
}

int64_t ParseInteger(std::string_view text, int64_t lowest, int64_t highest) {
  int64_t value = 0;
  if (!absl::SimpleAtoi(text, &value) || value < lowest || value > highest) {
    Fail("'", text, "' is not a whole number from ", lowest,
         highest == INT64_MAX ? " up" : absl::StrCat(" to ", highest));
  }
  return value;
}

double ParseNonNegative(std::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !std::isfinite(value) || value < 0) {
    Fail("'", text, "' is not a number from 0 up");
  }
  return value;
}

void Require(const std::string& value, std::string_view what) {
  if (value.empty()) Fail("missing ", what, "; see --help");
}

void PrintText(std::string_view text) {
  EraseProgress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    Fail("cannot write to standard output: ", std::strerror(errno));
  }
}

void WriteOrPrint(const std::string& path, std::string_view contents) {
  if (path == "-") return PrintText(contents);
  WriteFile(path, contents);
}

}  // namespace weft::tools
