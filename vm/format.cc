#include "vm/format.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <deque>
#include <span>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/file.h"
#include "base/parallel.h"
#include "vm/memory.h"
#include "xxhash.h"

namespace weft::vm {
namespace {

constexpr std::array<char, 8> kMagic = {'\x89', 'W', 'E', 'F', 'T', 'X', '\r', '\n'};
constexpr uint64_t kVersion = 1;
constexpr int64_t kPageSize = 4096;
constexpr uint64_t kChunkSize = 256 << 10;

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
  uint64_t next_variant;  // The offset of its header, or zero.
  uint64_t checksum;
};

uint64_t ChecksumOf(const Header& header) {
  return XXH3_64bits(&header, offsetof(Header, checksum));
}

// A section's checksum is that of its chunks' hashes, so that threads can share the work.
uint64_t Combine(const std::vector<uint64_t>& hashes) {
  return XXH3_64bits(hashes.data(), hashes.size() * sizeof(uint64_t));
}

using Reader = absl::FunctionRef<void(uint64_t offset, uint64_t size, void* destination)>;

Header ReadHeader(uint64_t offset, uint64_t file_size, Reader read) {
  const auto require_size = [&](uint64_t needed) {
    if (file_size < needed) Fail("truncated: it has ", file_size, " bytes, and needs ", needed);
  };
  require_size(offset);
  Header header = {};
  const uint64_t available = std::min<uint64_t>(file_size - offset, sizeof(header));
  read(offset, available, &header);
  if (std::memcmp(&header, kMagic.data(), std::min<uint64_t>(available, kMagic.size())) != 0) {
    Fail(offset == 0 ? "not a Weft executable; weft-compile makes one from a model"
                     : "corrupt: a variant has no header");
  }
  require_size(offset + sizeof(header));
  if (header.version != kVersion) {
    Unsupported("its format has version ", header.version, ", but this runtime reads version ",
                kVersion, "; compile the model again");
  }
  if (header.checksum != ChecksumOf(header)) Fail("corrupt: the checksum of its header is wrong");
  if (header.next_variant != 0 && header.next_variant <= offset) {
    Fail("corrupt: its variants are out of order");
  }
  require_size(header.weights.offset + header.weights.size);
  return header;
}

// Each thread hashes the chunks that it has read, while they are still in its cache.
uint64_t ReadChunks(const Section& section, char* destination, Reader read, int threads) {
  std::vector<uint64_t> hashes((section.size + kChunkSize - 1) / kChunkSize);
  // Two threads that touched a new huge page would both clear one.
  ParallelFor(RoundUp(section.size, kHugePage) / kHugePage, threads, [&](size_t page) {
    const uint64_t end = std::min<uint64_t>((page + 1) * kHugePage, section.size);
    for (uint64_t offset = page * kHugePage; offset < end; offset += kChunkSize) {
      const uint64_t size = std::min(kChunkSize, end - offset);
      read(section.offset + offset, size, destination + offset);
      hashes[offset / kChunkSize] = XXH3_64bits(destination + offset, size);
    }
  });
  return Combine(hashes);
}

// Reads the headers and the code of all variants at once, and weights on request.
class FileReader {
 public:
  FileReader(uint64_t file_size, Reader read, int threads)
      : file_size_(file_size), read_(read), threads_(threads) {
    uint64_t offset = 0;
    do {
      const Header& header = headers_.emplace_back(ReadHeader(offset, file_size, read));
      variants_.push_back(
          {.code = {ReadString(header.program, "bytecode"),
                    ReadString(header.host_code, "host code"),
                    ReadString(header.device_code, "device code")},
           .weights_size = static_cast<int64_t>(std::min(header.weights.size, file_size))});
      offset = header.next_variant;
    } while (offset != 0);
  }

  std::vector<Image> TakeAllWithoutWeights() && { return std::move(variants_); }

  Image Take(const ChooseVariant& choose) && {
    const size_t chosen = choose && variants_.size() > 1 ? choose(variants_) : 0;
    Image image = std::move(variants_[chosen]);
    image.weights = AllocatePages(image.weights_size);
    ReadSection(headers_[chosen].weights, "weights", image.weights.get());
    return image;
  }

 private:
  void ReadSection(const Section& section, std::string_view name, void* destination) {
    if (section.offset > file_size_ || section.size > file_size_ - section.offset) {
      Fail("corrupt: the section with its ", name, " lies outside it");
    }
    if (ReadChunks(section, static_cast<char*>(destination), read_, threads_) != section.checksum) {
      Fail("corrupt: the checksum of its ", name, " is wrong");
    }
  }

  std::string ReadString(const Section& section, std::string_view name) {
    std::string contents(std::min(section.size, file_size_), '\0');
    ReadSection(section, name, contents.data());
    return contents;
  }

  const uint64_t file_size_;
  const Reader read_;
  const int threads_;
  std::vector<Header> headers_;
  std::vector<Image> variants_;
};

// Gives what `use` makes of a FileReader.
template <typename Use>
auto WithFile(const std::string& path, int threads, const Use& use) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) Fail(std::strerror(errno));
  const absl::Cleanup close_file = [file] { close(file); };
  struct stat status = {};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) Fail("not a regular file");
  const auto read = [&](uint64_t offset, uint64_t size, void* destination) {
    for (uint64_t done = 0; done < size;) {
      const ssize_t count = pread(file, static_cast<char*>(destination) + done, size - done,
                                  static_cast<off_t>(offset + done));
      if (count == 0) Fail("truncated while being read");
      if (count < 0 && errno != EINTR) Fail(std::strerror(errno));
      done += std::max<ssize_t>(count, 0);
    }
  };
  return use(FileReader(status.st_size, read, threads));
}

// Lists the bytes of a file without copying them. `variants` must outlive it.
class Layout {
 public:
  explicit Layout(std::span<const Parts> variants) {
    for (const Parts& parts : variants) {
      Header& header = headers_.emplace_back(kMagic, kVersion);
      Append({reinterpret_cast<const char*>(&header), sizeof(header)});
      header.program = AppendSection(parts.code.program);
      header.host_code = AppendSection(parts.code.host);
      header.device_code = AppendSection(parts.code.device);
      header.weights = AppendWeights(parts.weights);
      if (headers_.size() < variants.size()) header.next_variant = size_;
      header.checksum = ChecksumOf(header);
    }
  }
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;

  const std::vector<std::string_view>& pieces() const { return pieces_; }

 private:
  void Append(std::string_view piece) {
    pieces_.push_back(piece);
    size_ += std::ssize(piece);
  }

  void PadTo(int64_t size) {
    static constexpr char kZeros[kPageSize] = {};
    while (size_ < size) Append({kZeros, static_cast<size_t>(std::min(size - size_, kPageSize))});
  }

  Section AppendSection(std::string_view contents) {
    Append(contents);
    return SectionOf(pieces_.size() - 1, size_ - std::ssize(contents));
  }

  Section AppendWeights(const std::vector<PlacedWeight>& weights) {
    const int64_t start = RoundUp(size_, kPageSize);
    PadTo(start);
    const size_t first = pieces_.size();
    for (const PlacedWeight& weight : weights) {
      PadTo(start + weight.offset);
      Append(weight.tensor.bytes());
    }
    return SectionOf(first, start);
  }

  // The section from piece `first`, which lies at `offset`, to the present end.
  Section SectionOf(size_t first, uint64_t offset) const {
    std::vector<uint64_t> hashes;
    std::string chunk;
    const auto end_chunk = [&] {
      hashes.push_back(XXH3_64bits(chunk.data(), chunk.size()));
      chunk.clear();
    };
    for (std::string_view piece : std::span(pieces_).subspan(first)) {
      while (!piece.empty()) {
        const std::string_view part = piece.substr(0, kChunkSize - chunk.size());
        chunk += part;
        piece.remove_prefix(part.size());
        if (chunk.size() == kChunkSize) end_chunk();
      }
    }
    if (!chunk.empty()) end_chunk();
    return {offset, size_ - offset, Combine(hashes)};
  }

  std::deque<Header> headers_;
  std::vector<std::string_view> pieces_;
  int64_t size_ = 0;
};

}  // namespace

std::string WriteImage(const Parts& parts) { return WriteVariants({&parts, 1}); }

void WriteImageFile(const std::string& path, const Parts& parts) {
  WriteVariantsFile(path, {&parts, 1});
}

std::string WriteVariants(std::span<const Parts> variants) {
  return absl::StrJoin(Layout(variants).pieces(), "");
}

void WriteVariantsFile(const std::string& path, std::span<const Parts> variants) {
  WriteFile(path, Layout(variants).pieces());
}

Image GatherImage(Parts parts) {
  Image image = {.code = std::move(parts.code)};
  if (!parts.weights.empty()) {
    image.weights_size = parts.weights.back().offset + parts.weights.back().tensor.byte_size();
  }
  image.weights = AllocatePages(image.weights_size);
  for (PlacedWeight& weight : parts.weights) {
    const Tensor tensor = std::move(weight.tensor);
    std::ranges::copy(tensor.bytes(), static_cast<char*>(image.weights.get()) + weight.offset);
  }
  return image;
}

bool LooksLikeImage(std::string_view contents) {
  return contents.starts_with({kMagic.data(), kMagic.size()});
}

Image ReadImage(std::string_view contents, int threads, const ChooseVariant& choose) {
  const auto read = [&](uint64_t offset, uint64_t size, void* destination) {
    contents.copy(static_cast<char*>(destination), size, offset);
  };
  return FileReader(contents.size(), read, threads).Take(choose);
}

Image ReadImageFile(const std::string& path, int threads, const ChooseVariant& choose) {
  return WithFile(path, threads, [&](FileReader&& file) { return std::move(file).Take(choose); });
}

std::vector<Image> ReadVariantsWithoutWeights(const std::string& path) {
  return WithFile(path, 1,
                  [](FileReader&& file) { return std::move(file).TakeAllWithoutWeights(); });
}

}  // namespace weft::vm
