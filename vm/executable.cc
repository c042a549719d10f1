#include "vm/executable.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/status.h"
#include "google/protobuf/arena.h"
#include "vm/cpu_device.h"
#include "vm/cuda/cuda_device.h"
#include "vm/cuda/driver.h"
#include "vm/cuda/simulated_driver.h"
#include "vm/format.h"
#include "vm/frame.h"
#include "vm/guarded_device.h"
#include "vm/load_parts.h"
#include "vm/program.pb.h"
#include "vm/shared_object.h"
#include "vm/signature.h"
#include "vm/variants.h"

namespace weft::vm {
namespace {

constexpr int kMaxThreads = 1024;

int ThreadCount(const LoadOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    Fail("the number of threads must be from 1 to ", kMaxThreads, ", not ", options.threads);
  }
  return options.threads > 0 ? options.threads : AvailableCores();
}

// The idle frames of one function. It takes no lock, which a fork could leave held.
class FramePool {
 public:
  ~FramePool() {
    while (Take() != nullptr) {
    }
  }

  // Null if there is none.
  std::unique_ptr<Frame> Take() {
    for (std::atomic<Frame*>& place : places_) {
      if (place.load(std::memory_order_relaxed) == nullptr) continue;
      if (Frame* frame = place.exchange(nullptr)) return std::unique_ptr<Frame>(frame);
    }
    return nullptr;
  }

  // Drops the frame if the pool is full.
  void Return(std::unique_ptr<Frame> frame) {
    for (std::atomic<Frame*>& place : places_) {
      frame.reset(place.exchange(frame.release()));
      if (frame == nullptr) return;
    }
  }

 private:
  std::array<std::atomic<Frame*>, 16> places_ = {};
};

// Unless it `shares` them, the result does not keep the weights alive.
Tensor ToTensor(const proto::Constant& constant, const Image& image, bool shares) {
  const auto dtype = static_cast<DType>(constant.dtype());
  std::vector<int64_t> shape(constant.shape().begin(), constant.shape().end());
  if (dtype == DType::kString) {
    Tensor tensor = Tensor::Uninitialized(dtype, std::move(shape));
    std::ranges::copy(constant.strings(), tensor.data<std::string>());
    return tensor;
  }
  char* data = static_cast<char*>(image.weights.get()) + constant.weights_offset();
  const Tensor view(dtype, std::move(shape), {image.weights, data});
  return shares ? view : view.Clone();
}

class LoadedExecutable final : public Executable {
 public:
  LoadedExecutable(const Image& image, const LoadOptions& options)
      : program_(RequireCpuFeatures(ParseProgram(image.code.program, arena_))),
        host_code_(image.code.host),
        frames_(program_.functions_size()) {
    loaded_.program = &program_;
    loaded_.builtin_state.seed = options.seed;
    loaded_.device = MakeDevice(image, options);
    for (const proto::Property& property : program_.metadata()) {
      metadata_[property.key()] = property.value();
    }
    for (const proto::Function& function : program_.functions()) {
      loaded_.signatures.push_back(ToSignature(function));
    }
    for (const proto::Constant& constant : program_.constants()) {
      loaded_.constants.emplace_back(ToTensor(constant, image, loaded_.device->traits().is_host()));
    }
    for (const std::string& name : program_.size_functions()) {
      loaded_.size_functions.push_back(host_code_.Find<HostEntryPoint>(name));
    }
  }

  const std::string& target() const override { return program_.target(); }
  const std::vector<Signature>& signatures() const override { return loaded_.signatures; }
  const std::map<std::string, std::string>& metadata() const override { return metadata_; }

  absl::StatusOr<std::vector<HostValue>> Call(std::span<const HostValue> inputs,
                                              const CallOptions& options) const override {
    return Catch([&] {
      const int function = FunctionIndex(loaded_.signatures, options.function);
      CheckInputs(loaded_.signatures[function], inputs);
      std::unique_ptr<Frame> frame = frames_[function].Take();
      if (frame == nullptr) frame = Frame::Create(loaded_, function);
      const absl::Cleanup give_back = [&] { frames_[function].Return(std::move(frame)); };
      return frame->Run(inputs, options);
    });
  }

 private:
  std::unique_ptr<Device> MakeDevice(const Image& image, const LoadOptions& options) const {
    if (target() == "cuda" || target() == "cuda-sim") {
      std::vector<KernelInfo> kernels;
      for (const proto::Kernel& kernel : program_.kernels()) {
        kernels.push_back({kernel.name(), kernel.block_threads()});
      }
      return cuda::MakeCudaDevice(
          target() == "cuda" ? cuda::OpenDriver() : cuda::SimulatedDriver(), image.code.device,
          kernels,
          {static_cast<char*>(image.weights.get()), static_cast<size_t>(image.weights_size)});
    }
    if (target() != "cpu") {
      Unsupported("this runtime has no device for the target '", program_.target(), "'");
    }
    std::vector<HostEntryPoint> kernels;
    for (const proto::Kernel& kernel : program_.kernels()) {
      kernels.push_back(host_code_.Find<HostEntryPoint>(kernel.name()));
    }
    auto device = MakeCpuDevice(std::move(kernels), image.weights, ThreadCount(options));
    return options.guard_pages ? WithGuardPages(std::move(device)) : std::move(device);
  }

  google::protobuf::Arena arena_;  // Keeps the instructions together in memory.
  const proto::Program& program_;
  const SharedObject host_code_;
  std::map<std::string, std::string> metadata_;
  LoadedProgram loaded_;
  mutable std::vector<FramePool> frames_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> Executable::LoadFile(const std::string& path,
                                                                 const LoadOptions& options) {
  return Catch([&] {
    return WithContext(path, [&]() -> std::unique_ptr<Executable> {
      return std::make_unique<LoadedExecutable>(
          ReadImageFile(path, ThreadCount(options), BestVariant), options);
    });
  });
}

absl::StatusOr<std::unique_ptr<Executable>> Executable::Load(std::string_view image,
                                                             const LoadOptions& options) {
  return Catch([&]() -> std::unique_ptr<Executable> {
    return std::make_unique<LoadedExecutable>(ReadImage(image, ThreadCount(options), BestVariant),
                                              options);
  });
}

absl::StatusOr<std::unique_ptr<Executable>> LoadParts(Parts parts, const LoadOptions& options) {
  return Catch([&]() -> std::unique_ptr<Executable> {
    return std::make_unique<LoadedExecutable>(GatherImage(std::move(parts)), options);
  });
}

}  // namespace weft::vm
