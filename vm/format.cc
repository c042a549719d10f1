#include "vm/format.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstring>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "vm/memory.h"
#include "xxhash.h"

namespace weft::vm {
namespace {

constexpr std::array<char, 8> kMagic = {'\x89', 'W', 'E', 'F', 'T', 'X', '\r', '\n'};
constexpr uint64_t kVersion = 1;
constexpr int64_t kPageSize = 4096;

struct Section {
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;
};

struct Header {
  std::array<char, 8> magic;
  uint64_t version;
  Section program;
  Section host_code;
  Section device_code;
  Section weights;
  uint64_t checksum;
};

uint64_t ChecksumOf(const Header& header) {
  return XXH3_64bits(&header, offsetof(Header, checksum));
}

using Reader = absl::FunctionRef<void(uint64_t offset, uint64_t size, void* destination)>;

Header ReadHeader(uint64_t file_size, Reader read) {
  const auto require_size = [&](uint64_t needed) {
    if (file_size < needed) Fail("truncated: it has ", file_size, " bytes, and needs ", needed);
  };
  Header header = {};
  read(0, std::min<uint64_t>(file_size, sizeof(header)), &header);
  if (std::memcmp(&header, kMagic.data(), std::min<uint64_t>(file_size, kMagic.size())) != 0) {
    Fail("not a Weft executable; weft-compile makes one from a model");
  }
  require_size(sizeof(header));
  if (header.version != kVersion) {
    Unsupported("its format has version ", header.version, ", but this runtime reads version ",
                kVersion, "; compile the model again");
  }
  if (header.checksum != ChecksumOf(header)) Fail("corrupt: the checksum of its header is wrong");
  require_size(header.weights.offset + header.weights.size);
  return header;
}

Image ReadSections(uint64_t file_size, Reader read) {
  const Header header = ReadHeader(file_size, read);
  const auto read_section = [&](const Section& section, std::string_view name, void* destination) {
    if (section.offset > file_size || section.size > file_size - section.offset) {
      Fail("corrupt: the section with its ", name, " lies outside it");
    }
    read(section.offset, section.size, destination);
    if (XXH3_64bits(destination, section.size) != section.checksum) {
      Fail("corrupt: the checksum of its ", name, " is wrong");
    }
  };
  const auto read_string = [&](const Section& section, std::string_view name) {
    std::string contents(std::min(section.size, file_size), '\0');
    read_section(section, name, contents.data());
    return contents;
  };

  Image image;
  image.code = {read_string(header.program, "bytecode"), read_string(header.host_code, "host code"),
                read_string(header.device_code, "device code")};
  image.weights_size = static_cast<int64_t>(std::min(header.weights.size, file_size));
  image.weights = AllocatePages(image.weights_size);
  read_section(header.weights, "weights", image.weights.get());
  return image;
}

}  // namespace

std::string WriteImage(const Code& code, const std::vector<PlacedWeight>& weights) {
  std::string file(sizeof(Header), '\0');
  const auto section_from = [&](uint64_t offset) {
    const uint64_t size = file.size() - offset;
    return Section{offset, size, XXH3_64bits(file.data() + offset, size)};
  };
  const auto append = [&](const std::string& contents) {
    file += contents;
    return section_from(file.size() - contents.size());
  };
  Header header = {.magic = kMagic,
                   .version = kVersion,
                   .program = append(code.program),
                   .host_code = append(code.host),
                   .device_code = append(code.device)};

  const int64_t start = RoundUp(std::ssize(file), kPageSize);
  if (!weights.empty()) file.reserve(start + weights.back().offset + weights.back().bytes.size());
  file.resize(start);
  for (const PlacedWeight& weight : weights) {
    file.resize(start + weight.offset);
    file += weight.bytes;
  }
  header.weights = section_from(start);
  header.checksum = ChecksumOf(header);
  std::memcpy(file.data(), &header, sizeof(header));
  return file;
}

Image ReadImage(std::string_view contents) {
  return ReadSections(contents.size(), [&](uint64_t offset, uint64_t size, void* destination) {
    contents.copy(static_cast<char*>(destination), size, offset);
  });
}

Image ReadImageFile(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status = {};
  if (file == nullptr || fstat(fileno(file.get()), &status) != 0) Fail(std::strerror(errno));
  if (!S_ISREG(status.st_mode)) Fail("not a regular file");
  return ReadSections(status.st_size, [&](uint64_t offset, uint64_t size, void* destination) {
    if (fseeko(file.get(), static_cast<off_t>(offset), SEEK_SET) != 0 ||
        std::fread(destination, 1, size, file.get()) != size) {
      Fail(std::feof(file.get()) != 0 ? "truncated while being read" : std::strerror(errno));
    }
  });
}

}  // namespace weft::vm
