#ifndef WEFT_BASE_MESSAGE_H_
#define WEFT_BASE_MESSAGE_H_

#include <string>

#include "absl/strings/str_cat.h"

namespace weft {

// The message of a failed check, with each "{}" replaced by the next of `arguments`.
template <typename Arguments>
std::string FillMessage(std::string message, const Arguments& arguments) {
  size_t position = 0;
  for (const auto& argument : arguments) {
    position = message.find("{}", position);
    if (position == std::string::npos) break;
    const std::string text = absl::StrCat(argument);
    message.replace(position, 2, text);
    position += text.size();
  }
  return message;
}

}  // namespace weft

#endif  // WEFT_BASE_MESSAGE_H_
