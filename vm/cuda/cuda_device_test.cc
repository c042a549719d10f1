#include "vm/cuda/cuda_device.h"

#include <cstdlib>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "vm/cuda/kernel_abi.h"
#include "vm/cuda/simulated_driver.h"
#include "vm/memory.h"

namespace weft::vm::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

enum TestKernel : uint8_t {
  kCopy,
  kReverseTwice,
  kReverseByCopying,
  kSumWarps,
  kMultiply,
  kSumArguments,
  kTooWide
};

constexpr auto kBlockBarrier = static_cast<int64_t>(Hook::kBlockBarrier);
constexpr auto kWarpBarrier = static_cast<int64_t>(Hook::kWarpBarrier);
constexpr auto kNoBarrier = static_cast<int64_t>(Hook::kThreadIndex);

int graph_launches = 0;
int live_graphs = 0;

Driver CountingDriver() {
  Driver driver = SimulatedDriver();
  driver.cuGraphLaunch = [](CUgraphExec graph, CUstream stream) {
    ++graph_launches;
    return SimulatedDriver().cuGraphLaunch(graph, stream);
  };
  driver.cuGraphInstantiateWithFlags = [](CUgraphExec* executable, CUgraph graph, auto flags) {
    ++live_graphs;
    return SimulatedDriver().cuGraphInstantiateWithFlags(executable, graph, flags);
  };
  driver.cuGraphExecDestroy = [](CUgraphExec graph) {
    --live_graphs;
    return SimulatedDriver().cuGraphExecDestroy(graph);
  };
  return driver;
}

Tensor Count(int64_t size, int64_t first = 0) {
  std::vector<int64_t> values(size);
  std::iota(values.begin(), values.end(), first);
  return Tensor::FromInts(DType::kI32, {size}, values);
}

class CudaDeviceTest : public testing::Test {
 protected:
  // Runs one kernel as a call would. Its arguments are `inputs`, an output, and `scalars`.
  Tensor Run(KernelLaunch launch, const std::vector<Tensor>& inputs, int64_t output_size,
             const std::vector<int64_t>& scalars) {
    stream_->Reset();
    std::vector<Tensor> buffers;
    for (const Tensor& input : inputs) buffers.push_back(stream_->Upload(input));
    buffers.push_back(stream_->Allocate(DType::kI32, {output_size}));
    std::vector<int64_t> arguments;
    std::vector<int64_t> sizes;
    for (const Tensor& buffer : buffers) {
      arguments.push_back(ToAddress(buffer.data()));
      sizes.push_back(buffer.byte_size());
    }
    arguments.insert(arguments.end(), scalars.begin(), scalars.end());
    launch.arguments = arguments;
    launch.buffer_sizes = sizes;
    launch.tasks = std::max<int64_t>(launch.tasks, 1);
    stream_->Launch(launch);
    Tensor result = stream_->Download(buffers.back());
    stream_->Synchronize();
    return result;
  }

  Tensor Copy(const Tensor& x, int64_t read_shift = 0, int64_t write_shift = 0,
              int64_t scratch_bytes = 0) {
    return Run(
        {.kernel = kCopy, .tasks = x.size(), .scratch_bytes = scratch_bytes, .check_site = 7}, {x},
        x.size(), {read_shift, write_shift});
  }

  void ExpectFault(const std::function<void()>& run, const std::string& message) {
    EXPECT_THAT(run, ThrowsMessage<Error>(HasSubstr(message)));
    EXPECT_EQ(Copy(Count(3)).bytes(), Count(3).bytes());
  }

  const std::unique_ptr<Device> device_ =
      MakeCudaDevice(CountingDriver(), ReadFile(std::getenv("TEST_KERNELS")),
                     {{"copy", 1},
                      {"reverse_twice", 64},
                      {"reverse_by_copying", 64},
                      {"sum_warps", 64},
                      {"multiply", 32},
                      {"sum_arguments", 1},
                      {"copy", 1025}},
                     "weights");
  const std::unique_ptr<Stream> stream_ = device_->NewStream();
};

TEST_F(CudaDeviceTest, CoversAllTasksWhateverTheGrid) {
  const Tensor x = Count(70'000);
  EXPECT_EQ(Copy(x).bytes(), x.bytes());
  EXPECT_EQ(Copy(x, 0, 0, /*scratch_bytes=*/1000).bytes(), x.bytes());
}

TEST_F(CudaDeviceTest, MovesEmptyTensors) {
  const Tensor result = stream_->Download(stream_->Upload(Tensor::Zeros(DType::kF32, {2, 0})));
  stream_->Synchronize();
  EXPECT_EQ(result.TypeString(), "f32[2,0]");
}

TEST_F(CudaDeviceTest, ReplaysARecurringCallAsAGraphOnNewData) {
  graph_launches = 0;
  for (int call = 0; call < 10; ++call) {
    EXPECT_EQ(Copy(Count(5, call)).bytes(), Count(5, call).bytes());
  }
  EXPECT_EQ(graph_launches, 9);
  EXPECT_EQ(live_graphs, 1);
}

TEST_F(CudaDeviceTest, KeepsABoundedSetOfGraphs) {
  for (int size = 1; size <= 80; ++size) {
    for (int call = 0; call < 17; ++call) ASSERT_EQ(Copy(Count(size)).bytes(), Count(size).bytes());
  }
  EXPECT_EQ(live_graphs, 64);
}

TEST_F(CudaDeviceTest, AFailedCheckBelongsToItsCall) {
  for (int call = 1; call < 4; ++call) {
    std::optional<CheckFailure> failure;
    try {
      Copy(Count(5, -call));
    } catch (const CheckFailure& caught) {
      failure = caught;
    }
    ASSERT_TRUE(failure.has_value());
    EXPECT_EQ(failure->site, 7);
    EXPECT_EQ(failure->culprit, -call);
    EXPECT_EQ(Copy(Count(5)).bytes(), Count(5).bytes());
  }
}

TEST_F(CudaDeviceTest, PassesMoreArgumentsThanFitFourKilobytes) {
  for (int call = 1; call < 4; ++call) {
    std::vector<int64_t> scalars(kMaxDirectArguments, call);
    scalars[0] = kMaxDirectArguments - 1;
    EXPECT_EQ(Run({.kernel = kSumArguments}, {}, 1, scalars).Get(0).as_int(), call * scalars[0]);
  }
}

TEST_F(CudaDeviceTest, EnforcesTheLimitsOfHardware) {
  ExpectFault([&] { Run({.kernel = kTooWide}, {}, 1, {}); }, "cannot have 1025 threads");
  ExpectFault([&] { Run({.shared_bytes = 1 << 20}, {}, 1, {}); }, "bytes of shared memory");
  ExpectFault([&] { stream_->Reserve(0, int64_t{1} << 50); }, "cannot allocate");
}

TEST_F(CudaDeviceTest, CatchesBadAccesses) {
  ExpectFault([&] { Copy(Count(5), 4, 0); },
              "in block 4, thread 0 reads 4 bytes out of bounds, at offset 20 of buffer 0, which "
              "has 20 bytes");
  ExpectFault([&] { Copy(Count(5), 0, -4); },
              "writes 4 bytes out of bounds, at offset -4 of buffer 1");
  ExpectFault([&] { Copy(Count(5), 2, 0); }, "misaligned");
  ExpectFault(
      [&] {
        Run({.kernel = kReverseTwice, .shared_bytes = 252}, {Count(64)}, 64,
            {64, kBlockBarrier, kBlockBarrier});
      },
      "thread 63 writes 4 bytes out of bounds, at offset 252 of shared memory");
}

TEST_F(CudaDeviceTest, CatchesMissingBarriers) {
  for (const KernelLaunch& launch : {KernelLaunch{.kernel = kReverseTwice, .shared_bytes = 256},
                                     KernelLaunch{.kernel = kReverseTwice, .scratch_bytes = 256}}) {
    for (int64_t width : {32, 64}) {
      for (int64_t first : {kBlockBarrier, kWarpBarrier, kNoBarrier}) {
        for (int64_t second : {kBlockBarrier, kWarpBarrier, kNoBarrier}) {
          const auto run = [&] { return Run(launch, {Count(64)}, 64, {width, first, second}); };
          const auto suffices = [&](int64_t barrier) {
            return barrier == kBlockBarrier || (barrier == kWarpBarrier && width == kWarpSize);
          };
          if (suffices(first) && suffices(second)) {
            EXPECT_EQ(run().bytes(), Count(64).bytes());
          } else {
            ExpectFault(run, "a barrier is missing");
          }
        }
      }
    }
  }
}

TEST_F(CudaDeviceTest, DeliversACopyOnlyOnceItIsAwaited) {
  const auto first = [&](int64_t unfinished) {
    const KernelLaunch launch = {.kernel = kReverseByCopying, .shared_bytes = 256};
    return Run(launch, {Count(64)}, 64, {unfinished}).Get(0).as_int();
  };
  EXPECT_EQ(first(0), 63);
  EXPECT_EQ(first(1), -1);
}

TEST_F(CudaDeviceTest, ShufflesWithinWarpsThatAreWhole) {
  const auto sum = [&](int64_t threads, int64_t barrier) {
    return Run({.kernel = kSumWarps}, {Count(64)}, 64, {threads, barrier});
  };
  const Tensor sums = sum(64, kBlockBarrier);
  for (int i = 0; i < 64; ++i) EXPECT_EQ(sums.Get(i).as_int(), i < 32 ? 496 : 1520);
  ExpectFault([&] { sum(40, kNoBarrier); }, "only 8 lanes of warp 1");
  ExpectFault([&] { sum(32, kBlockBarrier); }, "32 threads ended without reaching a barrier");
}

TEST_F(CudaDeviceTest, MultipliesTiles) {
  const std::pair<Mma, DType> kinds[] = {{Mma::kF16M16N8K16, DType::kF16},
                                         {Mma::kBF16M16N8K16, DType::kBF16},
                                         {Mma::kTF32M16N8K8, DType::kF32}};
  for (const auto& [kind, dtype] : kinds) {
    const int64_t depth = 32 / ByteWidth(dtype);
    const Tensor a = Tensor::Zeros(dtype, {16, depth});
    const Tensor b = Tensor::Zeros(dtype, {8, depth});
    for (int i = 0; i < a.size(); ++i) a.Set(i, Scalar::FromDouble(dtype, i * i % 37 - 18));
    for (int i = 0; i < b.size(); ++i) b.Set(i, Scalar::FromDouble(dtype, i * 7 % 23 - 11));
    const Tensor c = Run({.kernel = kMultiply}, {a, b}, 128, {static_cast<int64_t>(kind)});
    for (int i = 0; i < c.size(); ++i) {
      double expected = 1;
      for (int k = 0; k < depth; ++k) {
        expected += a.Get(i / 8 * depth + k).as_double() * b.Get(i % 8 * depth + k).as_double();
      }
      ASSERT_EQ(c.data<float>()[i], expected) << Name(dtype) << " " << i;
    }
  }
}

TEST(DriverTest, ExplainsAMissingDriverOrGpu) {
  EXPECT_THAT([] { OpenDriver("libabsent.so"); },
              ThrowsMessage<Error>(HasSubstr("needs an NVIDIA GPU and its driver")));
  EXPECT_THAT([] { OpenDriver("libm.so.6"); },
              ThrowsMessage<Error>(HasSubstr("too old: it lacks cu")));
  Driver driver = SimulatedDriver();
  driver.cuInit = [](unsigned) { return CUDA_ERROR_NO_DEVICE; };
  EXPECT_THAT([&] { MakeCudaDevice(driver, "", {}, ""); },
              ThrowsMessage<Error>(HasSubstr("cannot use an NVIDIA GPU")));
}

TEST(DriverTest, LoadsTheNewestPtxThatTheGpuRuns) {
  Driver driver = SimulatedDriver();
  static std::string loaded;
  driver.cuModuleLoadDataEx = [](CUmodule*, const void* image, unsigned, CUjit_option*, void**) {
    loaded = static_cast<const char*>(image);
    return CUDA_ERROR_INVALID_PTX;
  };
  const std::string zero(1, '\0');
  const std::string image = ".target sm_80" + zero + ".target sm_90" + zero + ".target sm_70";
  EXPECT_THROW(MakeCudaDevice(driver, image, {{"k", 1}}, ""), Error);
  EXPECT_EQ(loaded, ".target sm_80");
  EXPECT_THAT([&] { MakeCudaDevice(driver, ".target sm_90", {{"k", 1}}, ""); },
              ThrowsMessage<Error>(HasSubstr("--gpu=sm_86")));
}

}  // namespace
}  // namespace weft::vm::cuda
