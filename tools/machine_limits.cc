#include "tools/machine_limits.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <memory>

#include "absl/strings/str_format.h"
#include "base/parallel.h"
#include "vm/memory.h"
#include "vm/thread_pool.h"

namespace weft::tools {
namespace {

// Narrower machines split a line into several registers, so they have more chains in flight.
using Line = float __attribute__((vector_size(64)));
constexpr int kLineFloats = sizeof(Line) / sizeof(float);
constexpr int64_t kSteps = 1 << 20;
constexpr int64_t kBytesPerTrial = 64 << 20;
constexpr std::chrono::milliseconds kTimePerLimit(150);

volatile float opaque = 1;

template <int kChains>
[[gnu::always_inline]] inline int64_t MultiplyAdd() {
  const Line factor = Line{} + opaque;
  Line sums[kChains];
  for (Line& sum : sums) sum = Line{} + opaque;
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma unroll
    for (Line& sum : sums) sum = sum * factor + factor;
  }
  for (const Line& sum : sums) asm volatile("" : : "m"(sum));
  return 2 * kSteps * kChains * kLineFloats;
}

// Each gives the operations that it did.
[[gnu::target("arch=x86-64-v4")]] int64_t MultiplyAddWide() { return MultiplyAdd<12>(); }
[[gnu::target("arch=x86-64-v3")]] int64_t MultiplyAddNarrow() { return MultiplyAdd<6>(); }
int64_t MultiplyAddAtBest() {
  if (__builtin_cpu_supports("x86-64-v4")) return MultiplyAddWide();
  return __builtin_cpu_supports("x86-64-v3") ? MultiplyAddNarrow() : MultiplyAdd<3>();
}

// Several streams at once keep more of the prefetchers busy.
[[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]] void Read(const Line* lines,
                                                                                int64_t count) {
  constexpr int kStreams = 4;
  Line sums[kStreams] = {};
  for (int64_t i = 0; i < count / kStreams; ++i) {
#pragma unroll
    for (int k = 0; k < kStreams; ++k) sums[k] += lines[k * (count / kStreams) + i];
  }
  const Line total = sums[0] + sums[1] + sums[2] + sums[3];
  asm volatile("" : : "m"(total));
}

// `work` takes a thread's number, and gives how much it did. All do the same amount.
template <typename Work>
double BestRate(vm::ThreadPool& pool, const Work& work) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (const auto end = Clock::now() + kTimePerLimit; Clock::now() < end;) {
    std::atomic<int64_t> done = 0;
    const auto start = Clock::now();
    pool.Run(pool.threads(), [&](int, int64_t first, int64_t last) {
      for (int64_t part = first; part < last; ++part) done += work(part);
    });
    const std::chrono::duration<double, std::nano> taken = Clock::now() - start;
    best = std::max(best, static_cast<double>(done) / taken.count());
  }
  return best;
}

}  // namespace

MachineLimits MachineLimits::Measure(int threads) {
  vm::ThreadPool pool(threads > 0 ? threads : AvailableCores());
  MachineLimits limits = {BestRate(pool, [](int64_t) { return MultiplyAddAtBest(); })};
  const std::shared_ptr<void> memory = vm::AllocatePages(kSizes.back());
  std::memset(memory.get(), 0, kSizes.back());
  for (size_t i = 0; i < kSizes.size(); ++i) {
    const int64_t count = kSizes[i] / pool.threads() / static_cast<int64_t>(sizeof(Line));
    const int64_t passes = std::max<int64_t>(kBytesPerTrial / kSizes[i], 1);
    limits.bytes_per_ns[i] = BestRate(pool, [&](int64_t part) {
      for (int64_t pass = 0; pass < passes; ++pass) {
        Read(static_cast<const Line*>(memory.get()) + part * count, count);
      }
      return passes * count * static_cast<int64_t>(sizeof(Line));
    });
  }
  return limits;
}

double MachineLimits::Floor(double operations, double bytes) const {
  // Each rate stands for buffers of up to four times its size.
  size_t i = 0;
  while (i + 1 < kSizes.size() && bytes > static_cast<double>(4 * kSizes[i])) ++i;
  return std::max(operations / operations_per_ns, bytes / bytes_per_ns[i]);
}

std::string MachineLimits::ToString() const {
  std::string text = absl::StrFormat("limits: gflops=%.1f", operations_per_ns);
  for (size_t i = 0; i < kSizes.size(); ++i) {
    absl::StrAppendFormat(&text, " read_gbs_%dKB=%.1f", kSizes[i] >> 10, bytes_per_ns[i]);
  }
  return text + "\n";
}

}  // namespace weft::tools
