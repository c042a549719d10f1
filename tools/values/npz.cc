#include "tools/values/npz.h"

#include <zip.h>

#include <map>
#include <memory>

#include "absl/strings/strip.h"
#include "base/error.h"
#include "tools/values/npy.h"

namespace weft::tools {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

// The end-of-directory record alone. libzip writes nothing for an archive without entries.
constexpr char kEmptyArchive[22] = "PK\5\6";

Source InMemory(std::string_view bytes) {
  return {zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free};
}

Archive Open(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  if (!archive) {
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    Fail("not a .npz file, or a truncated one (", cause, ")");
  }
  zip_source_keep(source.get());  // The archive has taken a reference.
  return archive;
}

// Reads to the end, where libzip verifies the checksum, and does not trust a declared size.
template <typename Stream, typename Read, typename GetError>
std::string ReadAll(Stream* stream, Read read, GetError error) {
  std::string contents;
  char block[1 << 16];
  while (const zip_int64_t count = read(stream, block, sizeof block)) {
    if (count < 0) Fail(zip_error_strerror(error(stream)));
    contents.append(block, count);
  }
  return contents;
}

}  // namespace

std::vector<NamedValue> ParseNpz(std::string_view bytes) {
  if (bytes.empty()) Fail("not a .npz file: it is empty");
  const Source source = InMemory(bytes);
  const Archive archive = Open(source, ZIP_RDONLY);
  std::vector<NamedValue> values;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* entry = zip_get_name(archive.get(), i, 0);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen_index(archive.get(), i, 0), zip_fclose);
    if (entry == nullptr || !file) Fail(zip_strerror(archive.get()));
    values.push_back({std::string(absl::StripSuffix(entry, ".npy")), WithContext(entry, [&] {
                        return ParseNpy(ReadAll(file.get(), zip_fread, zip_file_get_error));
                      })});
  }
  return values;
}

std::string SerializeNpz(const std::vector<NamedValue>& values) {
  if (values.empty()) return {kEmptyArchive, sizeof kEmptyArchive};
  std::map<std::string, std::string> entries;  // Outlives the archive, which reads it on closing.
  const Source destination = InMemory({});
  Archive archive = Open(destination, ZIP_TRUNCATE);
  for (const NamedValue& named : values) {
    const auto [entry, is_new] = entries.try_emplace(named.name + ".npy");
    if (!is_new) continue;
    entry->second = WithContext(named.name, [&] {
      const auto* tensor = std::get_if<Tensor>(&named.value);
      if (tensor == nullptr) Fail("a .npz file holds only tensors; write a .pb file");
      if (named.name.find('\0') != std::string::npos) {
        Fail("the names in a .npz file cannot hold a NUL; write a .pb file");
      }
      return SerializeNpy(*tensor);
    });
    Source source = InMemory(entry->second);
    const zip_int64_t index =
        zip_file_add(archive.get(), entry->first.c_str(), source.get(), ZIP_FL_ENC_GUESS);
    if (index < 0) Fail(zip_strerror(archive.get()));
    source.release();  // The archive owns it now.
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    // The format's first day, as NumPy writes it, so that equal results give equal files.
    zip_file_set_dostime(archive.get(), index, /*dostime=*/0, /*dosdate=*/0x21, 0);
  }
  if (zip_close(archive.get()) != 0) Fail(zip_strerror(archive.get()));
  archive.release();  // Closing has freed it.
  zip_source_open(destination.get());
  return ReadAll(destination.get(), zip_source_read, zip_source_error);
}

}  // namespace weft::tools
