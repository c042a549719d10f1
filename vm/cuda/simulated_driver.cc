#include "vm/cuda/simulated_driver.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "vm/cuda/kernel_abi.h"
#include "vm/cuda/race_detector.h"
#include "vm/cuda/simulate_grid.h"
#include "vm/memory.h"
#include "vm/shared_object.h"

namespace weft::vm::cuda {
namespace {

constexpr int kProcessors = 8;
constexpr int kDefaultSharedBytes = 48 << 10;
constexpr unsigned kMaxGridX = 0x7fffffff;

// Ends a call to the driver with `result`.
struct Refusal {
  CUresult result;
  std::string reason;
};

template <typename... Parts>
void Expect(bool condition, CUresult result, const Parts&... parts) {
  if (!condition) throw Refusal{result, absl::StrCat(parts...)};
}

using Work = std::vector<std::function<void()>>;

struct FakeStream {
  Work pending;
  std::unique_ptr<Work> captured;
  std::vector<AddressRange> next_buffers;
};

struct FakeFunction {
  std::string name;
  SimulatedKernel kernel;
  int max_shared_bytes = kDefaultSharedBytes;
};

struct FakeModule {
  SharedObject code;
  std::deque<FakeFunction> functions;
};

// The driver's handles are pointers to types that it never defines.
template <typename Object, typename Handle>
Object& From(Handle handle) {
  return *reinterpret_cast<Object*>(handle);
}
template <typename Handle, typename Object>
void Give(Handle* handle, Object* object) {
  *handle = reinterpret_cast<Handle>(object);
}
template <typename Object, typename Handle>
void Destroy(Handle handle) {
  delete &From<Object>(handle);
}

thread_local int context_depth = 0;
thread_local bool is_capturing = false;
thread_local std::string last_reason;

void ExpectNoCapture() {
  Expect(!is_capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture");
}

class Heap {
 public:
  int64_t Allocate(size_t bytes) {
    ExpectNoCapture();
    Expect(bytes > 0, CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    const auto size = static_cast<int64_t>(bytes);
    std::shared_ptr<void> memory = AllocatePages(PaddedSize(size, 1) + 2 * kBufferAlignment);
    const int64_t address = RoundUp(ToAddress(memory.get()), kBufferAlignment);
    std::memset(ToPointer(address), 0xff, bytes);
    const std::lock_guard lock(mutex_);
    blocks_[address] = {size, std::move(memory)};
    return address;
  }

  void Free(int64_t address) {
    ExpectNoCapture();
    const std::lock_guard lock(mutex_);
    Expect(blocks_.erase(address) == 1, CUDA_ERROR_INVALID_VALUE, "it was not allocated");
  }

  bool Holds(const AddressRange& range) {
    const std::lock_guard lock(mutex_);
    const auto block = blocks_.lower_bound(range.begin);
    return block != blocks_.end() &&
           AddressRange{block->first, block->second.first}.Holds(range.begin, range.size);
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, std::pair<int64_t, std::shared_ptr<void>>, std::greater<>> blocks_;
};

// Never destroyed, since an executable may be a static.
Heap& DeviceHeap() {
  static auto* const heap = new Heap;
  return *heap;
}
Heap& PinnedHeap() {
  static auto* const heap = new Heap;
  return *heap;
}

void ExpectOnDevice(const AddressRange& range) {
  Expect(range.size == 0 || DeviceHeap().Holds(range), CUDA_ERROR_ILLEGAL_ADDRESS, "a buffer of ",
         range.size, " bytes is not within an allocation on the device");
}

void Enqueue(CUstream handle, std::function<void()> work) {
  auto& stream = From<FakeStream>(handle);
  (stream.captured ? *stream.captured : stream.pending).push_back(std::move(work));
}

void Copy(CUstream stream, int64_t on_device, const void* on_host, size_t bytes, bool is_upload) {
  const AddressRange host = {ToAddress(on_host), static_cast<int64_t>(bytes)};
  Enqueue(stream, [=, needs_pinning = is_capturing] {
    ExpectOnDevice({on_device, host.size});
    Expect(!needs_pinning || PinnedHeap().Holds(host), CUDA_ERROR_INVALID_VALUE,
           "a graph copies memory that is not pinned");
    std::memcpy(ToPointer(is_upload ? on_device : host.begin),
                ToPointer(is_upload ? host.begin : on_device), bytes);
  });
}

void Upload(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  Copy(stream, static_cast<int64_t>(to), from, bytes, /*is_upload=*/true);
}

void Download(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  Copy(stream, static_cast<int64_t>(from), to, bytes, /*is_upload=*/false);
}

void CopyOnDevice(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const AddressRange source = {static_cast<int64_t>(from), static_cast<int64_t>(bytes)};
  const AddressRange target = {static_cast<int64_t>(to), source.size};
  Enqueue(stream, [=] {
    ExpectOnDevice(source);
    ExpectOnDevice(target);
    std::memcpy(ToPointer(target.begin), ToPointer(source.begin), bytes);
  });
}

void GetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  static constexpr std::pair<CUdevice_attribute, int> kValues[] = {
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, kProcessors},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kMostSharedBytes},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 8},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 6},
  };
  const auto* found = std::ranges::find(kValues, attribute, [](auto& x) { return x.first; });
  Expect(found != std::end(kValues), CUDA_ERROR_INVALID_VALUE, "the attribute is not simulated");
  *value = found->second;
}

void LoadModule(CUmodule* handle, const void* image, unsigned, CUjit_option*, void**) {
  Elf64_Ehdr header;
  Expect(std::memcmp(image, ELFMAG, SELFMAG) == 0, CUDA_ERROR_INVALID_IMAGE, "it is not host code");
  std::memcpy(&header, image, sizeof(header));
  // The table of sections ends the file.
  const size_t size = header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
  std::unique_ptr<FakeModule> module(
      new FakeModule{SharedObject({static_cast<const char*>(image), size})});
  InstallHooks(module->code.Find<SimulatorHook*>(std::string(kHookTableSymbol)));
  Give(handle, module.release());
}

void GetFunction(CUfunction* handle, CUmodule module_handle, const char* name) {
  auto& module = From<FakeModule>(module_handle);
  module.functions.push_back({name, module.code.Find<SimulatedKernel>(name)});
  Give(handle, &module.functions.back());
}

void SetFunctionAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  Expect(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= kMostSharedBytes,
         CUDA_ERROR_INVALID_VALUE, "the attribute cannot be ", value);
  From<FakeFunction>(function).max_shared_bytes = value;
}

void DescribeBuffers(CUstream stream, std::span<const int64_t> addresses,
                     std::span<const int64_t> sizes) {
  std::vector<AddressRange>& buffers = From<FakeStream>(stream).next_buffers;
  buffers.clear();
  for (size_t i = 0; i < sizes.size(); ++i) buffers.push_back({addresses[i], sizes[i]});
}

void LaunchKernel(const CUlaunchConfig* config, CUfunction handle, void**, void** extra) {
  const auto [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, attributes,
              attribute_count] = *config;
  constexpr CUresult kInvalid = CUDA_ERROR_INVALID_VALUE;
  const auto& function = From<FakeFunction>(handle);
  Expect(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && extra != nullptr, kInvalid,
         "only one dimension, and parameters in one buffer, are simulated");
  const auto* parameters = static_cast<const int64_t*>(extra[1]);
  const size_t bytes = *static_cast<const size_t*>(extra[3]);
  Expect(grid_x > 0 && grid_x <= kMaxGridX, kInvalid, "a grid cannot have ", grid_x, " blocks");
  Expect(block_x > 0 && block_x <= kMaxBlockThreads, kInvalid, "a block cannot have ", block_x,
         " threads");
  Expect(std::cmp_less_equal(shared_bytes, function.max_shared_bytes), kInvalid,
         "a block cannot have ", shared_bytes, " bytes of shared memory");
  Expect(bytes >= kFixedParameters * sizeof(int64_t) && bytes <= kMaxParameterBytes, kInvalid,
         "a kernel cannot have ", bytes, " bytes of parameters");
  SimulatedGrid grid = {.kernel = function.kernel,
                        .blocks = grid_x,
                        .block_threads = static_cast<int>(block_x),
                        .shared_bytes = shared_bytes,
                        .parameters = {parameters, parameters + bytes / sizeof(int64_t)},
                        .buffers = std::exchange(From<FakeStream>(stream).next_buffers, {})};
  Enqueue(stream, [&function, grid = std::move(grid)] {
    std::ranges::for_each(grid.buffers, ExpectOnDevice);
    ExpectOnDevice({grid.parameters[1], grid.parameters[2] * grid.blocks});
    const std::string fault = SimulateGrid(grid);
    Expect(fault.empty(), CUDA_ERROR_LAUNCH_FAILED, "kernel ", function.name, ": ", fault);
  });
}

void Synchronize(CUstream stream) {
  ExpectNoCapture();
  if (stream == CU_STREAM_LEGACY) return;  // Only other libraries use it.
  for (const auto& work : std::exchange(From<FakeStream>(stream).pending, {})) work();
}

void BeginCapture(CUstream stream, CUstreamCaptureMode) {
  ExpectNoCapture();
  From<FakeStream>(stream).captured = std::make_unique<Work>();
  is_capturing = true;
}

void EndCapture(CUstream stream, CUgraph* graph) {
  Expect(std::exchange(is_capturing, false), CUDA_ERROR_ILLEGAL_STATE, "no capture has begun");
  Give(graph, From<FakeStream>(stream).captured.release());
}

void LaunchGraph(CUgraphExec graph, CUstream stream) {
  for (const auto& work : From<Work>(graph)) Enqueue(stream, work);
}

// Turns `kBody`, which throws, into an entry point of whatever type it is assigned to.
template <auto kBody, bool kNeedsContext = true, typename... Parameters>
CUresult Entry(Parameters... parameters) {
  try {
    Expect(!kNeedsContext || context_depth > 0, CUDA_ERROR_INVALID_CONTEXT,
           "no context is current");
    kBody(parameters...);
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    last_reason = refusal.reason;
    return refusal.result;
  } catch (const Error& error) {
    last_reason = error.what();
    return error.kind() == Error::Kind::kExhausted ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
  }
}

}  // namespace

Driver SimulatedDriver() {
  return {
      .cuDriverGetVersion = [](int* version) { return *version = 12000, CUDA_SUCCESS; },
      .cuInit = Entry<[](unsigned) {}, false>,
      .cuGetErrorString =
          Entry<[](CUresult, const char** text) { *text = last_reason.c_str(); }, false>,
      .cuDeviceGet = Entry<[](CUdevice* device, int index) { *device = index; }, false>,
      .cuDeviceGetAttribute = Entry<GetAttribute, false>,
      .cuDevicePrimaryCtxRetain =
          Entry<[](CUcontext* context, CUdevice) { Give(context, &DeviceHeap()); }, false>,
      .cuCtxPushCurrent = Entry<[](CUcontext) { ++context_depth; }, false>,
      .cuCtxPopCurrent = Entry<[](CUcontext*) { --context_depth; }>,
      .cuModuleLoadDataEx = Entry<LoadModule>,
      .cuModuleUnload = Entry<Destroy<FakeModule, CUmodule>>,
      .cuModuleGetFunction = Entry<GetFunction>,
      .cuFuncSetAttribute = Entry<SetFunctionAttribute>,
      .cuMemAlloc = Entry<[](CUdeviceptr* address, size_t bytes) {
        *address = DeviceHeap().Allocate(bytes);
      }>,
      .cuMemFree =
          Entry<[](CUdeviceptr address) { DeviceHeap().Free(static_cast<int64_t>(address)); }>,
      .cuMemAllocHost = Entry<[](void** memory, size_t bytes) {
        *memory = ToPointer(PinnedHeap().Allocate(bytes));
      }>,
      .cuMemFreeHost = Entry<[](void* memory) { PinnedHeap().Free(ToAddress(memory)); }>,
      .cuMemcpyHtoDAsync = Entry<Upload>,
      .cuMemcpyDtoHAsync = Entry<Download>,
      .cuMemcpyDtoDAsync = Entry<CopyOnDevice>,
      .cuLaunchKernelEx = Entry<LaunchKernel>,
      .cuStreamCreate = Entry<[](CUstream* stream, unsigned) { Give(stream, new FakeStream); }>,
      .cuStreamDestroy = Entry<Destroy<FakeStream, CUstream>>,
      .cuStreamSynchronize = Entry<Synchronize>,
      .cuStreamBeginCapture = Entry<BeginCapture>,
      .cuStreamEndCapture = Entry<EndCapture>,
      .cuGraphInstantiateWithFlags = Entry<[](CUgraphExec* executable, CUgraph graph, uint64_t) {
        Give(executable, new Work(From<Work>(graph)));
      }>,
      .cuGraphDestroy = Entry<Destroy<Work, CUgraph>>,
      .cuGraphLaunch = Entry<LaunchGraph>,
      .cuGraphExecDestroy = Entry<Destroy<Work, CUgraphExec>>,
      .residence = Residence::kSimulatedGpu,
      .describe_buffers = DescribeBuffers,
  };
}

}  // namespace weft::vm::cuda
