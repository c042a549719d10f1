#include "base/file.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

std::string LastError() { return std::generic_category().message(errno); }

// On failure, returns false and leaves the cause in errno.
bool WritePieces(const std::string& path, std::span<const std::string_view> pieces) {
  FILE* file = std::fopen(path.c_str(), "wbe");
  if (file == nullptr) return false;
  bool written = true;
  for (std::string_view piece : pieces) {
    written = written && std::fwrite(piece.data(), 1, piece.size(), file) == piece.size();
  }
  return std::fclose(file) == 0 && written;
}

}  // namespace

std::string ReadFile(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) Fail("cannot read ", path, ": ", LastError());
  std::string contents;
  std::error_code no_size;
  if (const auto size = fs::file_size(path, no_size); !no_size) contents.reserve(size);
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get())) {
    contents.append(block, count);
  }
  if (std::ferror(file.get()) != 0) Fail("cannot read ", path, ": ", LastError());
  return contents;
}

std::string ReadTextFile(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = ReadFile(path);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

void WriteFile(const std::string& path, std::span<const std::string_view> pieces) {
  std::error_code missing;
  const fs::file_status status = fs::status(path, missing);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    if (!WritePieces(path, pieces)) Fail("cannot write ", path, ": ", LastError());
    return;
  }
  static std::atomic<int> counter = 0;
  // Renaming onto a symbolic link would replace the link instead of its file.
  const std::string target = fs::exists(status) ? fs::canonical(path).string() : path;
  const std::string partial = absl::StrCat(target, ".", getpid(), ".", counter++, ".partial");
  if (!WritePieces(partial, pieces) || std::rename(partial.c_str(), target.c_str()) != 0) {
    const std::string cause = LastError();
    fs::remove(partial, missing);
    Fail("cannot write ", path, ": ", cause);
  }
}

void WriteFile(const std::string& path, std::string_view contents) {
  WriteFile(path, std::span(&contents, 1));
}

}  // namespace weft
