#include "vm/guarded_device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <numeric>
#include <utility>
#include <vector>

#include "vm/memory.h"

namespace weft::vm {
namespace {

// The bytes of one argument, or of several that overlap.
struct Range {
  int64_t address = 0;
  int64_t bytes = 0;
  std::vector<size_t> arguments;
};

std::vector<Range> RangesOf(const KernelLaunch& launch) {
  std::vector<size_t> order(launch.buffer_sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return launch.arguments[i]; });
  std::vector<Range> ranges;
  for (const size_t i : order) {
    const int64_t address = launch.arguments[i];
    if (ranges.empty() || address >= ranges.back().address + ranges.back().bytes) {
      ranges.push_back({address});
    }
    Range& range = ranges.back();
    range.bytes = std::max(range.bytes, address - range.address + launch.buffer_sizes[i]);
    range.arguments.push_back(i);
  }
  return ranges;
}

std::shared_ptr<void> GuardedBytes(int64_t bytes, bool at_end) {
  static const int64_t kPage = sysconf(_SC_PAGESIZE);
  const int64_t room = RoundUp(bytes, kPage);
  const int64_t mapped = room + 2 * kPage;
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  char* start = static_cast<char*>(mapping) + kPage;
  const std::shared_ptr<char> memory(at_end ? start + room - bytes : start,
                                     [mapping, mapped](char*) { munmap(mapping, mapped); });
  if (mprotect(start, room, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return memory;
}

class GuardedStream final : public Stream {
 public:
  explicit GuardedStream(std::unique_ptr<Stream> inner) : inner_(std::move(inner)) {}

  int64_t Reserve(int index, int64_t bytes) override { return inner_->Reserve(index, bytes); }
  Tensor Allocate(DType dtype, std::vector<int64_t> shape) override {
    return inner_->Allocate(dtype, std::move(shape));
  }
  Tensor Upload(const Tensor& on_host) override { return inner_->Upload(on_host); }
  Tensor Download(const Tensor& on_device) override { return inner_->Download(on_device); }
  Tensor Duplicate(const Tensor& on_device) override { return inner_->Duplicate(on_device); }
  void Synchronize() override { inner_->Synchronize(); }
  void Reset() override { inner_->Reset(); }

  void Launch(const KernelLaunch& launch) override {
    const std::vector<Range> ranges = RangesOf(launch);
    const int64_t scratch_bytes = RoundUp(launch.scratch_bytes, kCacheLine);
    const std::shared_ptr<void> scratch = GuardedBytes(scratch_bytes, /*at_end=*/true);
    KernelLaunch trial = launch;
    trial.scratch = scratch.get();
    LaunchOnCopies(trial, ranges, /*at_end=*/false);
    const auto copies = LaunchOnCopies(launch, ranges, /*at_end=*/true);
    for (size_t i = 0; i < ranges.size(); ++i) {
      // What a kernel only reads may be read-only, or shared with other calls.
      void* original = ToPointer(ranges[i].address);
      if (ranges[i].bytes > 0 && std::memcmp(original, copies[i].get(), ranges[i].bytes) != 0) {
        std::memcpy(original, copies[i].get(), ranges[i].bytes);
      }
    }
  }

 private:
  std::vector<std::shared_ptr<void>> LaunchOnCopies(KernelLaunch launch,
                                                    const std::vector<Range>& ranges, bool at_end) {
    std::vector<int64_t> arguments(launch.arguments.begin(), launch.arguments.end());
    std::vector<std::shared_ptr<void>> copies;
    for (const Range& range : ranges) {
      copies.push_back(GuardedBytes(range.bytes, at_end));
      std::copy_n(ToPointer<char>(range.address), range.bytes,
                  static_cast<char*>(copies.back().get()));
      for (const size_t i : range.arguments) {
        arguments[i] += ToAddress(copies.back().get()) - range.address;
      }
    }
    launch.arguments = arguments;
    inner_->Launch(launch);
    return copies;
  }

  const std::unique_ptr<Stream> inner_;
};

class GuardedDevice final : public Device {
 public:
  explicit GuardedDevice(std::unique_ptr<Device> inner) : inner_(std::move(inner)) {}

  Traits traits() const override {
    Traits traits = inner_->traits();
    traits.checks_bounds = true;
    return traits;
  }

  std::unique_ptr<Stream> NewStream() const override {
    return std::make_unique<GuardedStream>(inner_->NewStream());
  }

 private:
  const std::unique_ptr<Device> inner_;
};

}  // namespace

std::unique_ptr<Device> WithGuardPages(std::unique_ptr<Device> device) {
  return std::make_unique<GuardedDevice>(std::move(device));
}

}  // namespace weft::vm
