#include "vm/guarded_device.h"

#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "vm/cpu_device.h"
#include "vm/memory.h"

namespace weft::vm {
namespace {

// Its arguments are two buffers, and a position in each.
void AddElement(int64_t* arguments, int64_t, int64_t, void*, int64_t*) {
  ToPointer<int>(arguments[1])[arguments[3]] += ToPointer<int>(arguments[0])[arguments[2]];
}

// The buffers are three elements each of one array, so that only the guards can notice a miss.
std::vector<int> Launch(int second_start, int64_t read, int64_t written) {
  std::vector<int> memory = {1, 2, 3, 4, 5, 6, 7, 8};
  int64_t arguments[] = {ToAddress(&memory[1]), ToAddress(&memory[second_start]), read, written};
  const int64_t sizes[] = {3 * sizeof(int), 3 * sizeof(int)};
  WithGuardPages(MakeCpuDevice({AddElement}, nullptr, 1))
      ->NewStream()
      ->Launch({.arguments = arguments, .tasks = 1, .buffer_sizes = sizes});
  return memory;
}

TEST(GuardedDeviceTest, AppliesAKernelOnce) {
  EXPECT_THAT(Launch(4, 0, 2), testing::ElementsAre(1, 2, 3, 4, 5, 6, 9, 8));
}

TEST(GuardedDeviceTest, KeepsOverlappingBuffersTogether) {
  EXPECT_THAT(Launch(2, 2, 0), testing::ElementsAre(1, 2, 7, 4, 5, 6, 7, 8));
}

TEST(GuardedDeviceDeathTest, StopsAMissByOneElement) {
  EXPECT_DEATH(Launch(4, -1, 0), "");
  EXPECT_DEATH(Launch(4, 3, 0), "");
  EXPECT_DEATH(Launch(4, 0, -1), "");
  EXPECT_DEATH(Launch(4, 0, 3), "");
}

TEST(GuardedDeviceDeathTest, StopsAWritePastTheScratch) {
  const auto write = [](int64_t position) {
    const HostEntryPoint kernel = [](int64_t* arguments, int64_t, int64_t, void* scratch,
                                     int64_t*) { static_cast<char*>(scratch)[arguments[0]] = 1; };
    WithGuardPages(MakeCpuDevice({kernel}, nullptr, 1))
        ->NewStream()
        ->Launch({.arguments = {&position, 1}, .tasks = 1, .scratch_bytes = 128});
  };
  write(127);
  EXPECT_DEATH(write(128), "");
}

}  // namespace
}  // namespace weft::vm
