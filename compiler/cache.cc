#include "compiler/cache.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "base/error.h"
#include "base/file.h"
#include "base/status.h"
#include "vm/format.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExecutable = ".weft-cache";
constexpr std::string_view kNote = ".weft-cache-note";

// Every write lists the folder, so small entries are charged enough to bound their number.
constexpr int64_t kMaxEntries = 4096;

struct Entry {
  fs::file_time_type last_used;
  int64_t charge;
  fs::path path;
};

void MarkUsed(const fs::path& path) {
  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
}

// Includes what an interrupted write left, and none of the user's own files.
std::vector<Entry> ListEntries(const CacheOptions& options) {
  std::vector<Entry> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(options.directory)) {
    if (file.path().filename().string().find(kExecutable) == std::string::npos) continue;
    std::error_code removed;
    const fs::file_time_type last_used = file.last_write_time(removed);
    const auto size = static_cast<int64_t>(file.file_size(removed));
    if (removed) continue;
    entries.push_back({last_used, std::max(size, options.max_bytes / kMaxEntries), file.path()});
  }
  return entries;
}

void Trim(const CacheOptions& options) {
  std::vector<Entry> entries = ListEntries(options);
  std::ranges::sort(entries, std::greater(), &Entry::last_used);
  int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.charge;
    std::error_code removed;
    if (total > options.max_bytes) fs::remove(entry.path, removed);
  }
}

void AddEntry(const CacheOptions& options, const std::string& path, int64_t size,
              absl::FunctionRef<void()> write) {
  if (options.directory.empty() || size > options.max_bytes) return;
  Catch([&] {
    // Entries are machine code and the user's weights: nobody else may plant or read one.
    if (fs::create_directories(options.directory)) {
      fs::permissions(options.directory, fs::perms::owner_all);
    }
    write();
    MarkUsed(path);  // By the same clock as the others; the file system's own is coarser.
    Trim(options);
  }).IgnoreError();
}

fs::path DefaultDirectory() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return fs::path(value != nullptr ? value : "");
  };
  if (variable("XDG_CACHE_HOME").is_absolute()) return variable("XDG_CACHE_HOME") / "weft";
  std::error_code missing;
  return fs::is_directory(variable("HOME"), missing) ? variable("HOME") / ".cache/weft" : "";
}

}  // namespace

CacheOptions CacheOptions::FromEnvironment() {
  const char* directory = std::getenv("WEFT_CACHE_DIR");
  CacheOptions options = {.directory = directory != nullptr ? directory : DefaultDirectory()};
  if (const char* limit = std::getenv("WEFT_CACHE_MAX_MB")) {
    uint32_t megabytes = 0;
    if (!absl::SimpleAtoi(limit, &megabytes)) {
      Fail("WEFT_CACHE_MAX_MB must be a number of megabytes, not '", limit, "'");
    }
    options.max_bytes = int64_t{megabytes} << 20;
  }
  return options;
}

std::unique_ptr<vm::Executable> Cache::Load(const std::string& key,
                                            const vm::LoadOptions& options) const {
  if (!enabled()) return nullptr;
  const std::string path = PathOf(key, kExecutable);
  auto executable = vm::Executable::LoadFile(path, options);
  if (!executable.ok()) return nullptr;
  MarkUsed(path);
  return *std::move(executable);
}

void Cache::Store(const std::string& key, const vm::Parts& parts) const {
  int64_t size =
      std::ssize(parts.code.program) + std::ssize(parts.code.host) + std::ssize(parts.code.device);
  for (const vm::PlacedWeight& weight : parts.weights) size += weight.tensor.byte_size();
  const std::string path = PathOf(key, kExecutable);
  AddEntry(options_, path, size, [&] { vm::WriteImageFile(path, parts); });
}

std::optional<std::string> Cache::ReadNote(const std::string& key) const {
  if (!enabled()) return std::nullopt;
  const std::string path = PathOf(key, kNote);
  auto note = Catch([&] { return ReadFile(path); });
  if (!note.ok()) return std::nullopt;
  MarkUsed(path);
  return *std::move(note);
}

void Cache::WriteNote(const std::string& key, std::string_view note) const {
  const std::string path = PathOf(key, kNote);
  AddEntry(options_, path, std::ssize(note), [&] { WriteFile(path, note); });
}

std::string Cache::PathOf(const std::string& key, std::string_view extension) const {
  return absl::StrCat(options_.directory, "/", key, extension);
}

}  // namespace weft
