#include "tools/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace weft::tools {
namespace {

bool is_shown = false;

// Zero unless standard error is a terminal that can erase a line.
int TerminalWidth() {
  const char* kind = std::getenv("TERM");
  winsize size = {};
  if (kind == nullptr || kind == std::string_view("dumb")) return 0;
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

void ReplaceLine(std::string_view text) {
  std::fprintf(stderr, "\r\x1b[K%s", std::string(text).c_str());
  is_shown = !text.empty();
}

}  // namespace

void ShowProgress(std::string_view text) {
  // A line that wrapped could not be erased.
  if (const int width = TerminalWidth(); width > 0) ReplaceLine(text.substr(0, width - 1));
}

void EraseProgress() {
  if (is_shown) ReplaceLine("");
}

}  // namespace weft::tools
