#include "compiler/cache_key.h"

#include <link.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "base/status.h"
#include "codegen_cpu/machine.h"
#include "xxhash.h"

namespace weft {
namespace {

using namespace std::chrono_literals;

constexpr int kDigits = 32;
constexpr int64_t kBlockSize = 1 << 18;

class Hasher {
 public:
  Hasher() { XXH3_128bits_reset(state_.get()); }

  void AddBytes(std::string_view bytes) {
    XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  }

  // Lengths keep neighbouring fields apart.
  template <typename... Fields>
  Hasher& Add(const Fields&... fields) {
    for (const std::string& text : {absl::StrCat(fields)...})
      AddBytes(absl::StrCat(text.size(), ":", text));
    return *this;
  }

  std::string Digest() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
    return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                        absl::Hex(hash.low64, absl::kZeroPad16));
  }

 private:
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                        XXH3_freeState};
};

// The ELF notes of the program or shared object that holds this function. One of them is the
// linker's hash of all its contents.
std::string BuildNotes() {
  std::string notes;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* result) {
        const auto here = reinterpret_cast<uintptr_t>(&BuildNotes);
        bool is_here = false;
        auto& found = *static_cast<std::string*>(result);
        found.clear();
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
          is_here |= segment.p_type == PT_LOAD && here - start < segment.p_memsz;
          if (segment.p_type == PT_NOTE)
            found.append(reinterpret_cast<const char*>(start), segment.p_memsz);
        }
        return is_here ? 1 : 0;
      },
      &notes);
  return notes;
}

[[noreturn]] void CannotRead(const std::string& path) {
  Fail("cannot read ", path, ": ", std::strerror(errno));
}

std::string DigestOfContents(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (file == nullptr) CannotRead(path);
  Hasher hasher;
  std::vector<char> block(kBlockSize);
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    hasher.AddBytes({block.data(), count});
  }
  if (std::ferror(file.get()) != 0) CannotRead(path);
  return hasher.Digest();
}

// A key for this state of a file: the kernel moves ctime on every write, and no program can set it
// back. Empty if the file is too small to be worth a note, or so fresh that another write could
// still get the same timestamp.
std::string StateOf(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) CannotRead(path);
  if (!S_ISREG(status.st_mode)) Fail(path, " is not a regular file");
  const timespec& changed = status.st_ctim;
  const auto age = std::chrono::system_clock::now() -
                   std::chrono::system_clock::from_time_t(changed.tv_sec) -
                   std::chrono::nanoseconds(changed.tv_nsec);
  if (status.st_size <= kBlockSize || age < (changed.tv_nsec == 0 ? 2s : 50ms)) return "";
  return Hasher()
      .Add(status.st_dev, status.st_ino, status.st_size, changed.tv_sec, changed.tv_nsec,
           status.st_mtim.tv_sec, status.st_mtim.tv_nsec)
      .Digest();
}

// Gives what `compute` finds out about a file, from a note if the file has not changed since.
std::string Remembered(std::string_view question, const std::string& path, const Cache& cache,
                       absl::FunctionRef<std::string()> compute) {
  const std::string state = StateOf(path);
  if (state.empty()) return compute();
  const std::string key = Hasher().Add(question, state).Digest();
  const auto seal = [&](const std::string& answer) {
    return Hasher().Add(key, answer).Digest() + answer;
  };
  if (const auto note = cache.ReadNote(key); note && note->size() >= kDigits) {
    std::string answer = note->substr(kDigits);
    if (*note == seal(answer)) return answer;
  }
  std::string answer = compute();
  if (StateOf(path) == state) cache.WriteNote(key, seal(answer));
  return answer;
}

std::string DigestOfFile(const std::string& path, const Cache& cache) {
  return Remembered("digest", path, cache, [&] { return DigestOfContents(path); });
}

// Only their number can be remembered: where they are also depends on links, which may move.
std::vector<std::string> DataFilesOf(const std::string& path, const Cache& cache) {
  if (path.ends_with(".weft") || path.ends_with(".mlir")) return {};
  std::vector<std::string> files;
  const std::string count = Remembered("data files", path, cache, [&] {
    files = OrFail(ExternalDataFiles(path));
    return absl::StrCat(files.size());
  });
  return count == absl::StrCat(files.size()) ? files : OrFail(ExternalDataFiles(path));
}

}  // namespace

std::string DigestOf(std::string_view bytes) {
  Hasher hasher;
  hasher.AddBytes(bytes);
  return hasher.Digest();
}

std::string DigestOfModelFile(const std::string& path, const Cache& cache) {
  std::string digest = DigestOfFile(path, cache);
  for (const std::string& file : DataFilesOf(path, cache)) {
    digest = Hasher().Add(digest, DigestOfFile(file, cache)).Digest();
  }
  return digest;
}

bool IsCacheable(const ImportOptions& model, const CompileOptions& compile) {
  return model.registry == nullptr && compile.registry == nullptr && !compile.after_pass &&
         !compile.dump;
}

std::string CacheKey(std::string_view model_digest, const ImportOptions& model,
                     const CompileOptions& compile) {
  // A new option stops these two lines from compiling until it has its place in the key.
  const auto& [import_registry, import_assumes, input_types, dimensions, allow_unknown_dimensions,
               overridden_defaults, weights_as_inputs, inputs_only] = model;
  const auto& [target, cpu, gpu, level, assume_shapes, exact_math, demote_i64, registry, after_pass,
               dump] = compile;

  Hasher hasher;
  hasher.Add(model_digest, BuildNotes(), import_assumes, allow_unknown_dimensions, target, gpu,
             level, assume_shapes, exact_math, demote_i64, weights_as_inputs, inputs_only);
  for (const auto& [name, type] : input_types) hasher.Add("type", name, type.ToString());
  for (const auto& [name, size] : dimensions) hasher.Add("dimension", name, size);
  for (const std::string& name : overridden_defaults) hasher.Add("override", name);
  const CpuMachine machine = DescribeCpu(cpu);
  hasher.Add(machine.triple, machine.cpu, machine.l1_bytes, machine.l2_bytes);
  for (const std::string& feature : machine.features) hasher.Add(feature);
  return hasher.Digest();
}

}  // namespace weft
