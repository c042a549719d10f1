#include "vm/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <new>

#include "base/error.h"
#include "base/tensor.h"

namespace weft::vm {
namespace {

constexpr int64_t kMaxSize = int64_t{1} << 56;

[[noreturn]] void RefuseSize(int64_t bytes) {
  FailAs(Error::Kind::kExhausted, "a buffer of ", bytes, bytes >= kMaxSize ? " or more" : "",
         " bytes is larger than this machine's memory");
}

}  // namespace

int64_t PaddedSize(int64_t bytes, int64_t alignment, int64_t count) {
  if (bytes < 0) Fail("a buffer would have a negative size");
  int64_t total = 0;
  if (bytes >= kMaxSize || __builtin_mul_overflow(RoundUp(bytes, alignment), count, &total) ||
      total >= kMaxSize) {
    RefuseSize(kMaxSize);
  }
  return total;
}

int64_t SizeClass(int64_t bytes) {
  return RoundUp(bytes,
                 std::max<int64_t>(static_cast<int64_t>(std::bit_floor<uint64_t>(bytes)) / 4, 1));
}

std::shared_ptr<void> AllocatePages(int64_t bytes) {
  static const int64_t kPhysicalMemory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (bytes > kPhysicalMemory) RefuseSize(bytes);
  if (bytes < kHugePage / 4) return Tensor::Uninitialized(DType::kU8, {bytes}).storage();

  // Only an aligned range gets huge pages, so map one more and start inside.
  const int64_t used = RoundUp(bytes, kHugePage);
  const int64_t mapped = used + kHugePage;
  void* mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  void* start = ToPointer(RoundUp(ToAddress(mapping), kHugePage));
  madvise(start, used, MADV_HUGEPAGE);
  return {start, [mapping, mapped](void*) { munmap(mapping, mapped); }};
}

}  // namespace weft::vm
