#ifndef WEFT_VM_MEMORY_H_
#define WEFT_VM_MEMORY_H_

#include <cstdint>
#include <memory>

namespace weft::vm {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int64_t kHugePage = int64_t{2} << 20;

constexpr int64_t RoundUp(int64_t x, int64_t multiple) {
  return (x + multiple - 1) / multiple * multiple;
}

// Registers and kernel arguments hold addresses as integers.
inline int64_t ToAddress(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }
template <typename T = void>
T* ToPointer(int64_t address) {
  return reinterpret_cast<T*>(address);
}

// The size of `count` blocks of `bytes`, each padded to `alignment`. Fails for a negative size, or
// one so large that a few of them could overflow.
int64_t PaddedSize(int64_t bytes, int64_t alignment, int64_t count = 1);

// Rounds a size up to one of four classes between one power of two and the next, for pools.
int64_t SizeClass(int64_t bytes);

// Uninitialized memory that starts on a cache line, and is on huge pages if it is large. Fails for
// more than the machine has.
std::shared_ptr<void> AllocatePages(int64_t bytes);

// A buffer that only grows, and loses its contents when it does.
class GrowingBuffer {
 public:
  // `allocate` takes a size and returns a std::shared_ptr<void>.
  template <typename Allocator>
  int64_t Reserve(int64_t bytes, const Allocator& allocate) {
    if (bytes > capacity_) {
      // Sizes that creep up, as in decoding, should not reallocate on every call.
      const int64_t wanted = capacity_ > bytes / 2 ? bytes + bytes / 8 : bytes;
      *this = {};
      memory_ = allocate(wanted);
      capacity_ = wanted;
    }
    return ToAddress(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
  int64_t capacity_ = 0;
};

}  // namespace weft::vm

#endif  // WEFT_VM_MEMORY_H_
