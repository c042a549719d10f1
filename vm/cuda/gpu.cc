#include "vm/cuda/gpu.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "absl/strings/str_split.h"
#include "base/error.h"
#include "vm/memory.h"

namespace weft::vm::cuda {
namespace {

// The number after ".target sm_", or 0.
int TargetOf(std::string_view ptx) {
  constexpr std::string_view kTarget = ".target sm_";
  const size_t place = ptx.find(kTarget);
  return place == std::string_view::npos ? 0 : std::atoi(ptx.data() + place + kTarget.size());
}

// The variant in `image` for the newest processor up to `capability`, such as 86 for sm_86.
const char* ChoosePtx(const std::string& image, int capability) {
  const char* best = nullptr;
  int best_target = 0;
  for (std::string_view ptx : absl::StrSplit(image, '\0')) {
    const int target = TargetOf(ptx);
    if (target > capability || target <= best_target) continue;
    best = ptx.data();
    best_target = target;
  }
  if (best == nullptr) {
    Unsupported("the executable has no code for this GPU; compile it with --gpu=sm_", capability);
  }
  return best;
}

}  // namespace

Gpu::Gpu(const Driver& driver) : driver_(driver) {
  driver_.Check(driver_.cuInit(0), "use an NVIDIA GPU");
  driver_.Check(driver_.cuDeviceGet(&device_, 0), "find an NVIDIA GPU");
  // It is never released, since making it again takes a good part of a second.
  driver_.Check(driver_.cuDevicePrimaryCtxRetain(&context_, device_), "open the GPU");
}

int Gpu::Attribute(CUdevice_attribute attribute) const {
  int value = 0;
  driver_.Check(driver_.cuDeviceGetAttribute(&value, attribute, device_), "query the GPU");
  return value;
}

std::shared_ptr<void> Gpu::Allocate(Memory memory, int64_t bytes) const {
  const Scope scope(*this);
  bytes = std::max<int64_t>(bytes, 1);
  if (memory == Memory::kPinned) {
    void* pinned = nullptr;
    driver_.Check(driver_.cuMemAllocHost(&pinned, bytes), absl::StrCat("pin ", bytes, " bytes"));
    return Own(pinned, driver_.cuMemFreeHost);
  }
  CUdeviceptr address = 0;
  driver_.Check(driver_.cuMemAlloc(&address, bytes),
                absl::StrCat("allocate ", bytes, " bytes on the GPU"));
  return {ToPointer(static_cast<int64_t>(address)), [this, address](void*) {
            const Scope freeing(*this);
            driver_.cuMemFree(address);
          }};
}

Owned<CUstream> Gpu::NewStream() const {
  const Scope scope(*this);
  CUstream stream = nullptr;
  driver_.Check(driver_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a CUDA stream");
  return Own(stream, driver_.cuStreamDestroy);
}

void Gpu::AwaitDefaultStream() const {
  const Scope scope(*this);
  driver_.Check(driver_.cuStreamSynchronize(CU_STREAM_LEGACY), "wait for the default CUDA stream");
}

int Gpu::Capability() const {
  return 10 * Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

bool Gpu::CanStartEarly(const std::string& image) const {
  constexpr int kFirstVersionToCaptureThem = 12030;
  if (image.starts_with("\177ELF")) return false;
  int version = 0;
  driver_.Check(driver_.cuDriverGetVersion(&version), "query the driver");
  return version >= kFirstVersionToCaptureThem && TargetOf(ChoosePtx(image, Capability())) >= 90;
}

Owned<CUmodule> Gpu::LoadModule(const std::string& image) const {
  const Scope scope(*this);

  const char* code = image.starts_with("\177ELF") ? image.data() : ChoosePtx(image, Capability());
  std::array<char, 1024> log = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log.data(), ToPointer(log.size() - 1)};
  CUmodule module = nullptr;
  const CUresult result = driver_.cuModuleLoadDataEx(&module, code, 2, options, values);
  driver_.Check(result, absl::StrCat("load the GPU code", log[0] == '\0' ? "" : ": ", log.data()));
  return Own(module, driver_.cuModuleUnload);
}

}  // namespace weft::vm::cuda
