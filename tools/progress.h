#ifndef WEFT_TOOLS_PROGRESS_H_
#define WEFT_TOOLS_PROGRESS_H_

#include <string_view>

// One line of progress on standard error, if that is a terminal. PrintText and errors erase it.

namespace weft::tools {

void ShowProgress(std::string_view text);
void EraseProgress();

}  // namespace weft::tools

#endif  // WEFT_TOOLS_PROGRESS_H_
