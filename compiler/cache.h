#ifndef WEFT_COMPILER_CACHE_H_
#define WEFT_COMPILER_CACHE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "vm/executable.h"

namespace weft {
namespace vm {
struct Parts;
}

struct CacheOptions {
  std::string directory;  // Empty turns the cache off.
  int64_t max_bytes = int64_t{8} << 30;

  // From WEFT_CACHE_DIR, else XDG_CACHE_HOME, else HOME; and from WEFT_CACHE_MAX_MB.
  static CacheOptions FromEnvironment();
};

// A folder of executables and short notes, which processes share without locks. The least recently
// used entries make room for new ones. Trouble with the folder or an entry is only ever a miss.
// Keys are 32 hexadecimal digits.
class Cache {
 public:
  explicit Cache(CacheOptions options = {}) : options_(std::move(options)) {}

  bool enabled() const { return !options_.directory.empty(); }

  // Null on a miss.
  std::unique_ptr<vm::Executable> Load(const std::string& key,
                                       const vm::LoadOptions& options) const;
  void Store(const std::string& key, const vm::Parts& parts) const;

  std::optional<std::string> ReadNote(const std::string& key) const;
  void WriteNote(const std::string& key, std::string_view note) const;

 private:
  std::string PathOf(const std::string& key, std::string_view extension) const;

  CacheOptions options_;
};

}  // namespace weft

#endif  // WEFT_COMPILER_CACHE_H_
