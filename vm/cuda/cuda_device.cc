#include "vm/cuda/cuda_device.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "base/error.h"
#include "vm/cuda/block_pool.h"
#include "vm/cuda/command_queue.h"
#include "vm/cuda/gpu.h"
#include "vm/cuda/kernel_abi.h"
#include "vm/memory.h"

namespace weft::vm::cuda {
namespace {

// A batch ends at either limit, so that a long loop needs bounded memory. A larger copy than the
// second goes straight from or to the caller's memory.
constexpr int64_t kMaxQueuedCommands = 4096;
constexpr int64_t kMaxStagedBytes = int64_t{256} << 20;

// Limits on a grid whose blocks each need scratch.
constexpr int64_t kScratchBlocksPerProcessor = 16;
constexpr int64_t kScratchBudget = int64_t{512} << 20;

struct LoadedKernel {
  CUfunction function;
  int block_threads;
  bool can_start_early;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(const Driver& driver, const std::string& image, const std::vector<KernelInfo>& kernels,
             std::string_view weights);

  Traits traits() const override {
    return {.residence = gpu_->driver().residence,
            .checks_bounds = gpu_->driver().describe_buffers != nullptr,
            .alignment = kBufferAlignment,
            .workers = processors_,
            .weights_address = ToAddress(weights_.get())};
  }
  std::unique_ptr<Stream> NewStream() const override;

  const std::shared_ptr<const Gpu>& gpu() const { return gpu_; }
  const LoadedKernel& kernel(int index) const { return kernels_[index]; }
  int max_shared_bytes() const { return max_shared_bytes_; }

 private:
  const std::shared_ptr<const Gpu> gpu_;
  const int processors_;
  const int max_shared_bytes_;
  const std::shared_ptr<void> weights_;
  Owned<CUmodule> module_;
  std::vector<LoadedKernel> kernels_;
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(const CudaDevice& device)
      : device_(device),
        device_memory_(std::make_shared<BlockPool>(device.gpu(), Memory::kDevice)),
        pinned_memory_(std::make_shared<BlockPool>(device.gpu(), Memory::kPinned)),
        queue_(*device.gpu()),
        error_flags_(device.gpu()->Allocate(Memory::kPinned, kMaxQueuedCommands * kFlagBytes)) {
    std::memset(error_flags_.get(), 0, kMaxQueuedCommands * kFlagBytes);
  }

  int64_t Reserve(int index, int64_t bytes) override {
    if (index >= std::ssize(arenas_)) arenas_.resize(index + 1);
    return Grow(arenas_[index], bytes);
  }

  Tensor Allocate(DType dtype, std::vector<int64_t> shape) override {
    const int64_t bytes = CheckedByteSize(dtype, shape);
    return {dtype, std::move(shape), device_memory_->Take(bytes), device_.traits().residence};
  }

  Tensor Upload(const Tensor& on_host) override {
    Tensor on_device = Allocate(on_host.dtype(), on_host.shape());
    const int64_t bytes = on_host.byte_size();
    void* staged = Stage(bytes);
    if (staged != nullptr) std::copy_n(on_host.data(), bytes, static_cast<std::byte*>(staged));
    queue_.Upload(ToAddress(on_device.data()), staged != nullptr ? staged : on_host.data(), bytes);
    if (staged == nullptr) queue_.Run(/*repeatable=*/false);
    return on_device;
  }

  Tensor Download(const Tensor& on_device) override {
    Tensor on_host = Tensor::Uninitialized(on_device.dtype(), on_device.shape());
    const int64_t bytes = on_host.byte_size();
    void* staged = Stage(bytes);
    queue_.Download(staged != nullptr ? staged : on_host.data(), ToAddress(on_device.data()),
                    bytes);
    if (staged == nullptr) {
      queue_.Run(/*repeatable=*/false);
    } else {
      downloads_.emplace_back(on_host, staged);
    }
    return on_host;
  }

  Tensor Duplicate(const Tensor& on_device) override {
    Synchronize();
    Tensor copy = Allocate(on_device.dtype(), on_device.shape());
    queue_.CopyOnDevice(ToAddress(copy.data()), ToAddress(on_device.data()), copy.byte_size());
    queue_.Run(/*repeatable=*/false);
    return copy;
  }

  void AwaitOtherLibraries() override { device_.gpu()->AwaitDefaultStream(); }

  void Launch(const KernelLaunch& launch) override {
    if (launch.shared_bytes > std::max(device_.max_shared_bytes(), kMostSharedBytes)) {
      FailAs(Error::Kind::kExhausted, "a kernel needs ", launch.shared_bytes,
             " bytes of shared memory, but this GPU has ", device_.max_shared_bytes());
    }
    if (queue_.size() >= kMaxQueuedCommands) Synchronize();
    const int64_t stride = PaddedSize(launch.scratch_bytes, kBufferAlignment);
    int64_t blocks = std::min<int64_t>(launch.tasks, std::numeric_limits<int32_t>::max());
    int64_t scratch = 0;
    if (stride > 0) {
      blocks = std::min({blocks, device_.traits().workers * kScratchBlocksPerProcessor,
                         std::max<int64_t>(kScratchBudget / stride, 1)});
      scratch = Grow(scratch_, blocks * stride);
    } else if (blocks < launch.tasks) {
      FailAs(Error::Kind::kExhausted, "a kernel needs ", launch.tasks,
             " blocks, more than a grid holds");
    }

    Tensor table;
    if (launch.arguments.size() > kMaxDirectArguments) {
      table = Upload(Tensor::FromInts(DType::kI64, {std::ssize(launch.arguments)},
                                      {launch.arguments.begin(), launch.arguments.end()}));
    }
    parameters_ = {launch.tasks, scratch, stride, 0};
    if (launch.check_site >= 0) {
      parameters_.back() = ToAddress(ErrorFlag(check_sites_.size()));
      check_sites_.push_back(launch.check_site);
    }
    if (table.size() > 0) {
      parameters_.push_back(ToAddress(table.data()));
    } else {
      parameters_.insert(parameters_.end(), launch.arguments.begin(), launch.arguments.end());
    }
    const LoadedKernel& kernel = device_.kernel(launch.kernel);
    queue_.Launch(
        {.function = kernel.function,
         .blocks = blocks,
         .block_threads = kernel.block_threads,
         .shared_bytes = std::min<int64_t>(launch.shared_bytes, device_.max_shared_bytes()),
         .can_start_early = kernel.can_start_early,
         .parameters = parameters_,
         .buffer_addresses = launch.arguments.first(launch.buffer_sizes.size()),
         .buffer_sizes = launch.buffer_sizes});
  }

  void Synchronize() override {
    queue_.Run(/*repeatable=*/true);
    for (size_t i = 0; i < check_sites_.size(); ++i) {
      if (ErrorFlag(i)[0] != 0) throw CheckFailure(check_sites_[i], ErrorFlag(i));
    }
    for (const auto& [tensor, staged] : downloads_) {
      std::copy_n(static_cast<const std::byte*>(staged), tensor.byte_size(), tensor.data());
    }
    Reset();
  }

  void Reset() override {
    queue_.Clear();
    std::memset(error_flags_.get(), 0, check_sites_.size() * kFlagBytes);
    check_sites_.clear();
    downloads_.clear();
    staged_.clear();
    staged_bytes_ = 0;
    for (BlockPool* pool : {device_memory_.get(), pinned_memory_.get()}) {
      if (pool->Trim()) queue_.ForgetGraphs();
    }
  }

 private:
  static constexpr int64_t kFlagBytes = 2 * sizeof(int64_t);

  // Each queued launch that checks something has its own, so the earliest failure is the one
  // reported. They are in pinned memory, so a run that passes copies nothing.
  int64_t* ErrorFlag(size_t index) const {
    return static_cast<int64_t*>(error_flags_.get()) + 2 * index;
  }

  int64_t Grow(GrowingBuffer& buffer, int64_t bytes) {
    return buffer.Reserve(bytes, [this](int64_t size) { return device_memory_->Take(size); });
  }

  // Pinned memory that lasts until the batch ends. Null if that is too much, and then nothing is
  // left in the queue.
  void* Stage(int64_t bytes) {
    if (staged_bytes_ + bytes > kMaxStagedBytes) Synchronize();
    if (bytes > kMaxStagedBytes) return nullptr;
    staged_bytes_ += bytes;
    return staged_.emplace_back(pinned_memory_->Take(bytes)).get();
  }

  const CudaDevice& device_;
  const std::shared_ptr<BlockPool> device_memory_;
  const std::shared_ptr<BlockPool> pinned_memory_;
  CommandQueue queue_;
  const std::shared_ptr<void> error_flags_;
  std::vector<GrowingBuffer> arenas_;
  GrowingBuffer scratch_;
  std::vector<int64_t> parameters_;

  // Of the current batch.
  std::vector<int> check_sites_;
  std::vector<std::shared_ptr<void>> staged_;
  int64_t staged_bytes_ = 0;
  std::vector<std::pair<Tensor, const void*>> downloads_;
};

CudaDevice::CudaDevice(const Driver& driver, const std::string& image,
                       const std::vector<KernelInfo>& kernels, std::string_view weights)
    : gpu_(std::make_shared<Gpu>(driver)),
      processors_(gpu_->Attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
      max_shared_bytes_(gpu_->Attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)),
      weights_(gpu_->Allocate(Memory::kDevice, std::ssize(weights))) {
  const Gpu::Scope scope(*gpu_);
  if (!kernels.empty()) module_ = gpu_->LoadModule(image);
  const bool can_start_early = !kernels.empty() && gpu_->CanStartEarly(image);
  for (const KernelInfo& kernel : kernels) {
    const std::string action = absl::StrCat("load the kernel ", kernel.name);
    CUfunction function = nullptr;
    driver.Check(driver.cuModuleGetFunction(&function, module_.get(), kernel.name.c_str()), action);
    driver.Check(driver.cuFuncSetAttribute(
                     function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, max_shared_bytes_),
                 action);
    kernels_.push_back({function, kernel.block_threads, can_start_early});
  }
  CommandQueue queue(*gpu_);
  queue.Upload(ToAddress(weights_.get()), weights.data(), std::ssize(weights));
  queue.Run(/*repeatable=*/false);
}

std::unique_ptr<Stream> CudaDevice::NewStream() const {
  return std::make_unique<CudaStream>(*this);
}

}  // namespace

std::unique_ptr<Device> MakeCudaDevice(const Driver& driver, const std::string& image,
                                       const std::vector<KernelInfo>& kernels,
                                       std::string_view weights) {
  return std::make_unique<CudaDevice>(driver, image, kernels, weights);
}

}  // namespace weft::vm::cuda
