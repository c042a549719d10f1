#include "base/parallel.h"

#include <sched.h>

#include <thread>
#include <vector>

#include "base/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft {
namespace {

TEST(ParallelTest, AvailableCoresFollowAffinity) {
  std::jthread([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(AvailableCores(), 1);
  }).join();
}

TEST(ParallelTest, CallsEachNumberOnce) {
  for (int count : {0, 1, 1000}) {
    std::vector<int> calls(count);
    ParallelFor(count, 4, [&](size_t i) { ++calls[i]; });
    EXPECT_THAT(calls, testing::Each(1));
  }
}

TEST(ParallelTest, ThrowsTheFirstFailure) {
  const auto fail_from_7 = [](size_t i) {
    if (i >= 7) Fail(i);
  };
  EXPECT_THAT([&] { ParallelFor(100, 4, fail_from_7); },
              testing::ThrowsMessage<Error>(testing::StrEq("7")));
}

}  // namespace
}  // namespace weft
