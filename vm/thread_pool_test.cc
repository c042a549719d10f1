#include "vm/thread_pool.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <random>
#include <thread>
#include <vector>

#include "gtest/gtest.h"

namespace weft::vm {
namespace {

// Also checks that no two threads share an index.
bool RunsEachTaskOnce(ThreadPool& pool, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> is_busy(pool.threads());
  std::atomic<bool> collided = false;
  pool.Run(tasks, [&](int thread, int64_t first, int64_t end) {
    if (is_busy.at(thread).exchange(true) || first >= end) collided = true;
    for (int64_t task = first; task < end; ++task) ++runs[task];
    is_busy[thread] = false;
  });
  return !collided && std::ranges::count(runs, 1) == tasks;
}

// Ends only if every thread takes part. Returns the task that each started with.
std::vector<int64_t> Rendezvous(ThreadPool& pool, int64_t tasks) {
  std::vector<int64_t> starts(pool.threads(), -1);
  std::atomic<int> arrived = 0;
  pool.Run(tasks, [&](int thread, int64_t first, int64_t) {
    if (starts[thread] >= 0) return;
    starts[thread] = first;
    for (++arrived; arrived < pool.threads();) std::this_thread::yield();
  });
  return starts;
}

TEST(ThreadPoolTest, RunsEachTaskOnce) {
  std::mt19937 random(1);
  for (int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 3000; ++round) {
      ASSERT_TRUE(RunsEachTaskOnce(pool, random() % (round % 100 == 0 ? 100'000 : 40)));
    }
  }
}

TEST(ThreadPoolTest, CoversMoreTasksThanFit32Bits) {
  constexpr int64_t kTasks = (int64_t{1} << 40) + 12345;
  std::atomic<int64_t> total = 0;
  ThreadPool(3).Run(kTasks, [&](int, int64_t first, int64_t end) { total += end - first; });
  EXPECT_EQ(total, kTasks);
}

TEST(ThreadPoolTest, ThreadsStartOnTheirOwnPartsEvenAfterSleeping) {
  ThreadPool pool(3);
  // A worker that arrives just as the parts are dealt may start by stealing.
  int regular_rounds = 0;
  for (int round = 0; round < 20; ++round) {
    regular_rounds += Rendezvous(pool, 300) == std::vector<int64_t>{0, 100, 200} ? 1 : 0;
    std::this_thread::sleep_for(std::chrono::microseconds(round * 20));
  }
  EXPECT_GE(regular_rounds, 10);
}

TEST(ThreadPoolTest, OthersStealFromAThreadThatIsStuck) {
  std::atomic<int64_t> left = 64;
  ThreadPool(2).Run(left, [&](int, int64_t first, int64_t end) {
    left -= end - first;
    while (first == 0 && left > 0) std::this_thread::yield();
  });
  EXPECT_EQ(left, 0);
}

TEST(ThreadPoolTest, ServesConcurrentCallers) {
  ThreadPool pool(2);
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      for (int round = 0; round < 2000; ++round) ASSERT_TRUE(RunsEachTaskOnce(pool, 50));
    });
  }
}

TEST(ThreadPoolTest, HasWorkersAfterAFork) {
  ThreadPool pool(2);
  Rendezvous(pool, 2);
  const pid_t child = fork();
  if (child == 0) _exit(Rendezvous(pool, 2)[1] >= 0 && RunsEachTaskOnce(pool, 1000) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace weft::vm
