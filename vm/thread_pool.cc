#include "vm/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <system_error>
#include <thread>
#include <tuple>
#include <vector>

#include "vm/memory.h"

namespace weft::vm {
namespace {

using Clock = std::chrono::steady_clock;

// After the first, a waiting thread offers its core to others; after the second, a worker sleeps.
constexpr std::chrono::microseconds kYieldAfter(20);
constexpr std::chrono::microseconds kSleepAfter(100);

// Grows in each child of a fork, which has none of its parent's threads.
uint32_t ProcessGeneration() {
  static uint32_t generation = 1;
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Returns whether `ready` came true before kSleepAfter.
template <typename Ready>
bool SpinUntil(const Ready& ready) {
  for (Clock::time_point start;;) {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
      Pause();
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point()) start = now;
    if (now - start > kSleepAfter) return false;
    if (now - start > kYieldAfter) sched_yield();
  }
}

}  // namespace

// A job ends when its tasks are done, not when every worker has seen it. So a worker may look at a
// range at any time, and reads the job only after it has claimed some tasks, which keeps it alive.
class ThreadPool::Crew {
 public:
  explicit Crew(int threads) : seats_(threads) {
    try {
      for (int i = 1; i < threads; ++i) workers_.emplace_back([this, i] { Serve(i); });
    } catch (const std::system_error&) {
      // The threads that did start steal the tasks of those that did not.
    }
  }

  ~Crew() {
    stopping_ = true;
    WakeSleepers();
    for (std::thread& worker : workers_) worker.join();
  }

  void Run(int64_t tasks, Body body) {
    const int64_t unit = (tasks >> 30) + 1;
    const int64_t units = (tasks + unit - 1) / unit;
    job_.body.emplace(body);
    job_.tasks = tasks;
    job_.unit = unit;
    job_.unfinished.store(units, std::memory_order_relaxed);
    const int64_t threads = std::ssize(seats_);
    const auto boundary = [&](int64_t i) {
      return static_cast<uint32_t>((units * i + threads - 1) / threads);
    };
    for (int64_t i = threads - 1; i >= 0; --i) {
      seats_[i].range.store({boundary(i), boundary(i + 1)}, std::memory_order_release);
    }
    WakeSleepers();
    Work(0);
    while (!SpinUntil([&] { return job_.unfinished.load(std::memory_order_acquire) == 0; })) {
    }
  }

 private:
  // In units of tasks, so that it fits one atomic word.
  struct alignas(8) Range {
    uint32_t first;
    uint32_t end;
  };

  // Two lines each, since processors fetch them in pairs.
  struct alignas(2 * kCacheLine) Seat {
    std::atomic<Range> range;
    std::atomic<uint32_t> asleep = 0;
  };

  struct alignas(2 * kCacheLine) Job {
    std::optional<Body> body;
    int64_t tasks = 0;
    int64_t unit = 1;
    std::atomic<int64_t> unfinished = 0;
  };

  void WakeSleepers() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (Seat& seat : seats_) {
      if (seat.asleep.load(std::memory_order_relaxed) == 0) continue;
      seat.asleep = 0;
      seat.asleep.notify_one();
    }
  }

  void Serve(int thread) {
    Seat& seat = seats_[thread];
    const auto is_wanted = [&] {
      const Range range = seat.range;
      return range.first < range.end || stopping_;
    };
    while (!stopping_) {
      if (SpinUntil(is_wanted)) {
        Work(thread);
        continue;
      }
      seat.asleep = 1;
      if (!is_wanted()) seat.asleep.wait(1);
      seat.asleep = 0;
      // Its own part may have been stolen while it woke up.
      Work(thread);
    }
  }

  // Takes a quarter of what is left each time: few claims, and small ones towards the end.
  void Work(int thread) {
    int64_t finished = 0;
    for (size_t i = 0; i < seats_.size(); ++i) {
      std::atomic<Range>& source = seats_[(thread + i) % seats_.size()].range;
      for (Range range = source; range.first < range.end;) {
        const uint32_t count = (range.end - range.first + 3) / 4;
        const uint32_t first = i == 0 ? range.first : range.end - count;
        const Range rest = i == 0 ? Range{first + count, range.end} : Range{range.first, first};
        if (!source.compare_exchange_weak(range, rest)) continue;
        (*job_.body)(thread, first* job_.unit, std::min((first + count) * job_.unit, job_.tasks));
        finished += count;
        range = source;
      }
    }
    if (finished > 0) job_.unfinished.fetch_sub(finished, std::memory_order_release);
  }

  Job job_;
  std::vector<Seat> seats_;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

ThreadPool::~ThreadPool() {
  // A parent's threads cannot be joined.
  if (crew_generation_ != ProcessGeneration()) std::ignore = crew_.release();
}

void ThreadPool::Run(int64_t tasks, Body body) {
  if (tasks <= 0) return;
  const uint32_t generation = ProcessGeneration();
  if (threads_ == 1 || tasks == 1 ||
      holder_.exchange(generation, std::memory_order_acquire) == generation) {
    body(0, 0, tasks);
    return;
  }
  if (crew_generation_ != generation) {
    std::ignore = crew_.release();
    crew_ = std::make_unique<Crew>(threads_);
    crew_generation_ = generation;
  }
  crew_->Run(tasks, body);
  holder_.store(0, std::memory_order_release);
}

}  // namespace weft::vm
