#include "vm/cuda/simulate_grid.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <memory>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "vm/cuda/fiber.h"
#include "vm/cuda/race_detector.h"
#include "vm/memory.h"

namespace weft::vm::cuda {
namespace {

using Arguments = std::array<int64_t, 4>;

// Scratch comes after shared memory in the race detector's addresses.
constexpr int64_t kSharedCapacity = 256 << 10;

void RunThread();

struct Copy {
  int64_t to;
  int64_t from;  // Zero for zeros.
  int64_t bytes;
  int64_t group;
};

struct Thread {
  enum class State : uint8_t { kReady, kWaiting, kDone };

  Fiber fiber{RunThread};
  State state = State::kReady;
  Hook waits_for = Hook::kBlockBarrier;
  Arguments arguments = {};
  int64_t result = 0;
  std::deque<Copy> copies;
  int64_t groups = 0;
};
using State = Thread::State;
using Warp = std::span<const std::unique_ptr<Thread>>;

float MmaElement(Mma kind, uint32_t bits, int index) {
  if (kind == Mma::kTF32M16N8K8) return std::bit_cast<float>(bits & 0xffffe000);
  const auto half = static_cast<uint16_t>(bits >> 16 * index);
  if (kind == Mma::kBF16M16N8K16) return std::bit_cast<float>(uint32_t{half} << 16);
  return std::bit_cast<_Float16>(half);
}

// Lane 4g + t holds rows g and g + 8 of `a` and `c`, and column g of `b`. Along k it holds the t-th
// and (t + 4)-th 32-bit groups.
void MultiplyTiles(Warp warp) {
  const auto kind = static_cast<Mma>(warp[0]->arguments[0]);
  const int per_register = kind == Mma::kTF32M16N8K8 ? 1 : 2;
  float a[16][16] = {};
  float b[8][16] = {};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto* a_registers = ToPointer<const uint32_t>(warp[lane]->arguments[1]);
    const auto* b_registers = ToPointer<const uint32_t>(warp[lane]->arguments[2]);
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < per_register; ++i) {
        const int k = (lane % 4 + 4 * half) * per_register + i;
        a[lane / 4][k] = MmaElement(kind, a_registers[2 * half], i);
        a[lane / 4 + 8][k] = MmaElement(kind, a_registers[2 * half + 1], i);
        b[lane / 4][k] = MmaElement(kind, b_registers[half], i);
      }
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    auto* c = ToPointer<float>(warp[lane]->arguments[3]);
    for (int i = 0; i < 4; ++i) {
      const float* row = a[lane / 4 + i / 2 * 8];
      const float* column = b[lane % 4 * 2 + i % 2];
      double sum = c[i];
      for (int k = 0; k < 8 * per_register; ++k) sum += double{row[k]} * column[k];
      c[i] = static_cast<float>(sum);
    }
  }
}

// One for each thread of the host, which keeps its fibers from one launch to the next.
class Simulator {
 public:
  std::string Run(const SimulatedGrid& grid) {
    grid_ = &grid;
    while (std::ssize(threads_) < grid.block_threads)
      threads_.push_back(std::make_unique<Thread>());
    shared_ = {RoundUp(ToAddress(shared_memory_.get()), kBufferAlignment), grid.shared_bytes};
    recent_buffer_ = {};
    for (block_ = 0; block_ < grid.blocks && fault_.empty(); ++block_) RunBlock();
    if (!fault_.empty()) {
      for (const auto& thread : threads_) thread->fiber.Abandon();
    }
    return std::exchange(fault_, {});
  }

  void RunThread() {
    threads_[thread_]->copies.clear();
    grid_->kernel(grid_->parameters.data());
    threads_[thread_]->state = State::kDone;
  }

  template <Hook kHook>
  int64_t Call(const Arguments& arguments) {
    switch (kHook) {
      case Hook::kThreadIndex:
        return thread_;
      case Hook::kBlockIndex:
        return block_;
      case Hook::kGridSize:
        return grid_->blocks;
      case Hook::kSharedMemory:
        return shared_.begin;
      case Hook::kRead:
      case Hook::kWrite:
      case Hook::kAtomic:
        Announce(kHook, arguments[0], arguments[1], arguments[2]);
        return 0;
      case Hook::kStartCopy:
        StartCopy(arguments[0], arguments[3] != 0 ? arguments[1] : 0, arguments[2]);
        return 0;
      case Hook::kCommitCopies:
        return ++threads_[thread_]->groups;
      case Hook::kAwaitCopies:
        FinishCopies(threads_[thread_]->groups - arguments[0]);
        return 0;
      default:
        return Wait(kHook, arguments);
    }
  }

 private:
  void RunBlock() {
    const int64_t stride = grid_->parameters[2];
    scratch_ = {grid_->parameters[1] + block_ * stride, stride};
    // What was never written reads as NaN or -1.
    std::memset(ToPointer(shared_.begin), 0xff, shared_.size);
    const Warp all = Warp(threads_).first(grid_->block_threads);
    for (;;) {
      races_.PassBlockBarrier();
      for (const auto& thread : all) thread->state = State::kReady;
      for (int first = 0; first < std::ssize(all); first += kWarpSize) {
        RunWarp(first, all.subspan(first, std::min<size_t>(kWarpSize, all.size() - first)));
        if (!fault_.empty()) return;
      }
      const int64_t done =
          std::ranges::count_if(all, [](const auto& x) { return x->state == State::kDone; });
      if (done == std::ssize(all)) return;
      if (done > 0) return Report(done, " threads ended without reaching a barrier");
    }
  }

  // Runs until all lanes are done or at a block barrier.
  void RunWarp(int first, Warp warp) {
    for (;;) {
      const Thread* waiter = nullptr;
      int waiters = 0;
      for (thread_ = first; thread_ < first + std::ssize(warp); ++thread_) {
        Thread& thread = *threads_[thread_];
        if (thread.state == State::kReady) thread.fiber.Resume();
        if (!fault_.empty()) return;
        if (thread.state == State::kDone) continue;
        if (waiter != nullptr && waiter->waits_for != thread.waits_for) {
          return Report("thread ", thread_, " waits at another kind of barrier than its warp");
        }
        waiter = &thread;
        ++waiters;
      }
      if (waiter == nullptr || waiter->waits_for == Hook::kBlockBarrier) return;
      if (waiters != kWarpSize) {
        return Report("only ", waiters, " lanes of warp ", first / kWarpSize,
                      " reach an operation that needs them all");
      }
      if (waiter->waits_for == Hook::kWarpBarrier) races_.PassWarpBarrier(first / kWarpSize);
      if (waiter->waits_for == Hook::kMma) MultiplyTiles(warp);
      for (const auto& lane : warp) {
        lane->result = warp[lane->arguments[1] & (kWarpSize - 1)]->arguments[0];
        lane->state = State::kReady;
      }
    }
  }

  int64_t Wait(Hook hook, const Arguments& arguments) {
    Thread& thread = *threads_[thread_];
    thread.state = State::kWaiting;
    thread.waits_for = hook;
    thread.arguments = arguments;
    thread.fiber.Yield();
    return thread.result;
  }

  // A real copy may write at any time until it is awaited, so this one writes at both ends: first
  // NaNs, and then its data.
  void StartCopy(int64_t to, int64_t from, int64_t bytes) {
    if (from != 0) Announce(Hook::kRead, from, bytes, bytes);
    Announce(Hook::kWrite, to, bytes, bytes);
    std::memset(ToPointer(to), 0xff, bytes);
    Thread& thread = *threads_[thread_];
    thread.copies.push_back({to, from, bytes, thread.groups});
  }

  void FinishCopies(int64_t end_group) {
    std::deque<Copy>& copies = threads_[thread_]->copies;
    for (; !copies.empty() && copies.front().group < end_group; copies.pop_front()) {
      const auto [to, from, bytes, group] = copies.front();
      Announce(Hook::kWrite, to, bytes, bytes);
      std::memset(ToPointer(to), 0, bytes);
      if (from != 0) std::memcpy(ToPointer(to), ToPointer(from), bytes);
    }
  }

  // Does not return from a bad access.
  void Announce(Hook kind, int64_t address, int64_t bytes, int64_t alignment) {
    if (!Access(kind, address, bytes, alignment)) threads_[thread_]->fiber.Yield();
  }

  // Returns whether the access may go ahead.
  bool Access(Hook kind, int64_t address, int64_t bytes, int64_t alignment) {
    const bool is_shared = shared_.Holds(address, bytes);
    if (is_shared || scratch_.Holds(address, bytes)) {
      const int64_t offset = address - (is_shared ? shared_ : scratch_).begin;
      const int rival =
          races_.Record(kind, thread_, (is_shared ? 0 : kSharedCapacity) + offset, bytes);
      if (rival >= 0) {
        return Refuse(kind, bytes, "at offset ", offset, " of ",
                      is_shared ? "shared memory" : "scratch", ", in a race with ",
                      rival == thread_ ? "its warp" : absl::StrCat("thread ", rival),
                      ": a barrier is missing");
      }
    } else if (!recent_buffer_.Holds(address, bytes)) {
      if (threads_[thread_]->fiber.IsOnStack(address)) return true;
      const auto buffer = std::ranges::find_if(
          grid_->buffers, [&](const AddressRange& range) { return range.Holds(address, bytes); });
      if (buffer == grid_->buffers.end())
        return Refuse(kind, bytes, "out of bounds, ", Near(address));
      recent_buffer_ = *buffer;
    }
    if (alignment > 1 && (address & (alignment - 1)) != 0) {
      return Refuse(kind, bytes, "misaligned, ", Near(address));
    }
    return true;
  }

  std::string Near(int64_t address) const {
    std::vector<std::pair<AddressRange, std::string>> ranges = {{shared_, "shared memory"},
                                                                {scratch_, "scratch"}};
    for (size_t i = 0; i < grid_->buffers.size(); ++i) {
      ranges.emplace_back(grid_->buffers[i], absl::StrCat("buffer ", i));
    }
    const auto& [range, name] = *std::ranges::min_element(ranges, {}, [&](const auto& named) {
      const double offset = static_cast<double>(address) - static_cast<double>(named.first.begin);
      return std::max(-offset, offset - static_cast<double>(named.first.size));
    });
    return absl::StrCat("at offset ", address - range.begin, " of ", name, ", which has ",
                        range.size, " bytes");
  }

  template <typename... Parts>
  bool Refuse(Hook kind, int64_t bytes, const Parts&... parts) {
    Report("thread ", thread_, kind == Hook::kRead ? " reads " : " writes ", bytes, " bytes ",
           parts...);
    return false;
  }

  template <typename... Parts>
  void Report(const Parts&... parts) {
    fault_ = absl::StrCat("in block ", block_, ", ", parts...);
  }

  const SimulatedGrid* grid_ = nullptr;
  std::vector<std::unique_ptr<Thread>> threads_;
  const std::shared_ptr<void> shared_memory_ = AllocatePages(kSharedCapacity + kBufferAlignment);
  RaceDetector races_;
  AddressRange shared_;
  AddressRange scratch_;
  AddressRange recent_buffer_;
  int64_t block_ = 0;
  int thread_ = 0;
  std::string fault_;
};

thread_local Simulator* running = nullptr;

void RunThread() { running->RunThread(); }

template <size_t kHook>
int64_t CallHook(int64_t a, int64_t b, int64_t c, int64_t d) {
  return running->Call<static_cast<Hook>(kHook)>({a, b, c, d});
}

}  // namespace

void InstallHooks(SimulatorHook* table) {
  static constexpr auto kHooks = []<size_t... kNumbers>(std::index_sequence<kNumbers...>) {
    return std::array<SimulatorHook, kHookCount>{CallHook<kNumbers>...};
  }(std::make_index_sequence<kHookCount>());
  // A stored image has room only for the hooks of its day.
  Dl_info info;
  void* symbol = nullptr;
  dladdr1(table, &info, &symbol, RTLD_DL_SYMENT);
  const size_t room = static_cast<const Elf64_Sym*>(symbol)->st_size / sizeof(SimulatorHook);
  std::copy_n(kHooks.begin(), std::min(room, kHooks.size()), table);
}

std::string SimulateGrid(const SimulatedGrid& grid) {
  thread_local Simulator simulator;
  running = &simulator;
  return simulator.Run(grid);
}

}  // namespace weft::vm::cuda
