#ifndef WEFT_BASE_FILE_H_
#define WEFT_BASE_FILE_H_

#include <span>
#include <string>
#include <string_view>

namespace weft {

// These fail with a message that names the file and the cause.

std::string ReadFile(const std::string& path);

// As ReadFile, without a leading byte-order mark.
std::string ReadTextFile(const std::string& path);

// Writes the pieces one after another. Afterwards `path` holds either all of
// them, or what it held before. A path that is not a regular file, such as
// /dev/stdout, is written directly.
void WriteFile(const std::string& path, std::span<const std::string_view> pieces);
void WriteFile(const std::string& path, std::string_view contents);

}  // namespace weft

#endif  // WEFT_BASE_FILE_H_
