#include "vm/cpu_device.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "vm/memory.h"
#include "vm/result_pool.h"
#include "vm/thread_pool.h"

namespace weft::vm {
namespace {

// Less work than this is over before other threads could help.
constexpr int64_t kMinParallelOperations = 30'000;

class CpuStream final : public Stream {
 public:
  CpuStream(const std::vector<HostEntryPoint>& kernels, ThreadPool& pool)
      : kernels_(kernels), pool_(pool), errors_(pool.threads()) {}

  int64_t Reserve(int index, int64_t bytes) override {
    if (index >= std::ssize(arenas_)) arenas_.resize(index + 1);
    return arenas_[index].Reserve(bytes, AllocatePages);
  }

  Tensor Allocate(DType dtype, std::vector<int64_t> shape) override {
    return results_->Allocate(dtype, std::move(shape));
  }
  Tensor Upload(const Tensor& on_host) override { return on_host; }
  Tensor Download(const Tensor& on_device) override { return on_device; }
  Tensor Duplicate(const Tensor& on_device) override { return on_device.Clone(); }
  void Synchronize() override {}
  void Reset() override { errors_.assign(errors_.size(), {}); }

  void Launch(const KernelLaunch& launch) override {
    if (launch.scratch_bytes > scratch_stride_) GrowScratch(launch.scratch_bytes);
    const HostEntryPoint kernel = kernels_[launch.kernel];
    const auto run = [this, kernel, arguments = launch.arguments.data()](int thread, int64_t first,
                                                                         int64_t end) {
      kernel(arguments, first, end, ToPointer(scratch_address_ + thread * scratch_stride_),
             errors_[thread].words);
    };
    if (launch.scratch != nullptr) {
      kernel(launch.arguments.data(), 0, launch.tasks, launch.scratch, errors_[0].words);
    } else if (launch.operations < kMinParallelOperations) {
      run(0, 0, launch.tasks);
    } else if (launch.stop != nullptr) {
      RunUntilStopped(launch, run);
    } else {
      pool_.Run(launch.tasks, run);
    }
    if (launch.check_site < 0) return;
    for (const ErrorFlag& error : errors_) {
      if (error.words[0] != 0) throw CheckFailure(launch.check_site, error.words);
    }
  }

 private:
  // One for each thread, so that a message and its culprit come from the same one.
  struct ErrorFlag {
    int64_t words[2] = {};
  };

  // Only the caller's thread may check the conditions, so it tells the others to stop.
  void RunUntilStopped(const KernelLaunch& launch, ThreadPool::Body run) {
    const int64_t piece = launch.tasks / (launch.operations / kManyOperations + 1) + 1;
    std::exception_ptr interruption;
    std::atomic<bool> is_stopped = false;
    pool_.Run(launch.tasks, [&](int thread, int64_t first, int64_t end) {
      for (; first < end && !is_stopped; first += piece) {
        run(thread, first, std::min(first + piece, end));
        try {
          if (thread == 0) launch.stop->Check();
        } catch (...) {
          interruption = std::current_exception();
          is_stopped = true;
        }
      }
    });
    if (interruption) std::rethrow_exception(interruption);
  }

  // The stride stays put from launch to launch, so each thread keeps to memory in its own cache.
  void GrowScratch(int64_t bytes) {
    constexpr int64_t kPage = 4096;
    scratch_stride_ = 0;
    scratch_address_ = scratch_.Reserve(PaddedSize(bytes, kPage, pool_.threads()), AllocatePages);
    scratch_stride_ = RoundUp(bytes, kPage);
  }

  const std::vector<HostEntryPoint>& kernels_;
  ThreadPool& pool_;
  std::vector<ErrorFlag> errors_;
  std::vector<GrowingBuffer> arenas_;
  const std::shared_ptr<ResultPool> results_ = std::make_shared<ResultPool>();
  GrowingBuffer scratch_;
  int64_t scratch_address_ = 0;
  int64_t scratch_stride_ = 0;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(std::vector<HostEntryPoint> kernels, std::shared_ptr<void> weights, int threads)
      : kernels_(std::move(kernels)), weights_(std::move(weights)), pool_(threads) {}

  Traits traits() const override {
    return {.alignment = kCacheLine,
            .workers = pool_.threads(),
            .weights_address = ToAddress(weights_.get())};
  }

  std::unique_ptr<Stream> NewStream() const override {
    return std::make_unique<CpuStream>(kernels_, pool_);
  }

 private:
  const std::vector<HostEntryPoint> kernels_;
  const std::shared_ptr<void> weights_;
  mutable ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice(std::vector<HostEntryPoint> kernels,
                                      std::shared_ptr<void> weights, int threads) {
  return std::make_unique<CpuDevice>(std::move(kernels), std::move(weights), threads);
}

}  // namespace weft::vm
