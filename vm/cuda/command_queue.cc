#include "vm/cuda/command_queue.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/hash/hash.h"
#include "vm/memory.h"

namespace weft::vm::cuda {
namespace {

constexpr int64_t kMinGraphCommands = 3;
constexpr size_t kMaxGraphs = 64;
constexpr size_t kMaxSightings = 1024;
// Capturing costs many plain runs, so a batch must prove itself before it displaces another.
constexpr int kSightingsToCapture = 2;
constexpr int kSightingsToDisplace = 16;

enum Command : uint8_t { kUpload, kDownload, kCopyOnDevice, kLaunch };

class WordReader {
 public:
  explicit WordReader(std::span<const int64_t> words) : rest_(words) {}

  bool done() const { return rest_.empty(); }
  std::span<const int64_t> Take(int64_t count) {
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }
  int64_t Next() { return Take(1)[0]; }
  std::span<const int64_t> NextList() { return Take(Next()); }

 private:
  std::span<const int64_t> rest_;
};

CUresult IssueLaunch(const Driver& driver, CUstream stream, WordReader& reader,
                     bool follows_kernel) {
  const CommandQueue::Kernel kernel = {ToPointer<CUfunc_st>(reader.Next()),
                                       reader.Next(),
                                       reader.Next(),
                                       reader.Next(),
                                       reader.Next() != 0,
                                       reader.NextList(),
                                       reader.NextList(),
                                       reader.NextList()};
  if (driver.describe_buffers != nullptr) {
    driver.describe_buffers(stream, kernel.buffer_addresses, kernel.buffer_sizes);
  }
  size_t bytes = kernel.parameters.size_bytes();
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<int64_t*>(kernel.parameters.data()),
                   CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                             .value = {.programmaticStreamSerializationAllowed = 1}};
  const CUlaunchConfig config = {.gridDimX = static_cast<unsigned>(kernel.blocks),
                                 .gridDimY = 1,
                                 .gridDimZ = 1,
                                 .blockDimX = static_cast<unsigned>(kernel.block_threads),
                                 .blockDimY = 1,
                                 .blockDimZ = 1,
                                 .sharedMemBytes = static_cast<unsigned>(kernel.shared_bytes),
                                 .hStream = stream,
                                 .attrs = &early,
                                 .numAttrs = kernel.can_start_early && follows_kernel ? 1U : 0U};
  return driver.cuLaunchKernelEx(&config, kernel.function, nullptr, extra);
}

}  // namespace

void CommandQueue::Upload(int64_t to, const void* from, int64_t bytes) {
  if (bytes > 0) Add({{kUpload, to, ToAddress(from), bytes}});
}

void CommandQueue::Download(void* to, int64_t from, int64_t bytes) {
  if (bytes > 0) Add({{kDownload, ToAddress(to), from, bytes}});
}

void CommandQueue::CopyOnDevice(int64_t to, int64_t from, int64_t bytes) {
  if (bytes > 0) Add({{kCopyOnDevice, to, from, bytes}});
}

void CommandQueue::Launch(const Kernel& kernel) {
  Add({{kLaunch, ToAddress(kernel.function), kernel.blocks, kernel.block_threads,
        kernel.shared_bytes, kernel.can_start_early}});
  for (const auto& list : {kernel.parameters, kernel.buffer_addresses, kernel.buffer_sizes}) {
    words_.push_back(std::ssize(list));
    words_.insert(words_.end(), list.begin(), list.end());
  }
}

void CommandQueue::Run(bool repeatable) {
  if (commands_ == 0) return;
  const Driver& driver = gpu_.driver();
  const Gpu::Scope scope(gpu_);
  const absl::Cleanup clear = [this] { Clear(); };
  CUgraphExec graph = repeatable ? FindGraph() : nullptr;
  const CUresult started = graph != nullptr ? driver.cuGraphLaunch(graph, stream_.get()) : Issue();
  // Whatever did start must end before its memory is reused.
  const CUresult finished = driver.cuStreamSynchronize(stream_.get());
  driver.Check(finished, "finish the work on the GPU");
  driver.Check(started, "start the work on the GPU");
}

void CommandQueue::Clear() {
  words_.clear();
  commands_ = 0;
}

void CommandQueue::Add(std::span<const int64_t> fixed) {
  words_.insert(words_.end(), fixed.begin(), fixed.end());
  ++commands_;
}

CUresult CommandQueue::Issue() const {
  const Driver& driver = gpu_.driver();
  CUresult result = CUDA_SUCCESS;
  bool last_was_kernel = false;
  for (WordReader reader(words_); !reader.done() && result == CUDA_SUCCESS;) {
    const int64_t command = reader.Next();
    const bool follows_kernel = std::exchange(last_was_kernel, command == kLaunch);
    if (command == kLaunch) {
      result = IssueLaunch(driver, stream_.get(), reader, follows_kernel);
      continue;
    }
    const int64_t to = reader.Next();
    const int64_t from = reader.Next();
    const int64_t bytes = reader.Next();
    if (command == kUpload) {
      result = driver.cuMemcpyHtoDAsync(to, ToPointer(from), bytes, stream_.get());
    } else if (command == kDownload) {
      result = driver.cuMemcpyDtoHAsync(ToPointer(to), from, bytes, stream_.get());
    } else {
      result = driver.cuMemcpyDtoDAsync(to, from, bytes, stream_.get());
    }
  }
  return result;
}

CUgraphExec CommandQueue::FindGraph() {
  if (commands_ < kMinGraphCommands) return nullptr;
  auto found = std::ranges::find(graphs_, words_, &Graph::words);
  if (found == graphs_.end()) {
    if (sightings_.size() == kMaxSightings) sightings_.clear();
    const size_t hash = absl::HashOf(words_);
    const bool is_full = graphs_.size() == kMaxGraphs;
    if (++sightings_[hash] < (is_full ? kSightingsToDisplace : kSightingsToCapture)) return nullptr;
    sightings_.erase(hash);
    if (is_full) graphs_.pop_back();
    found = graphs_.insert(graphs_.end(), {words_, Capture()});
  }
  std::rotate(graphs_.begin(), found, found + 1);
  return graphs_.front().executable.get();
}

Owned<CUgraphExec> CommandQueue::Capture() const {
  constexpr std::string_view kAction = "record a CUDA graph";
  const Driver& driver = gpu_.driver();
  driver.Check(driver.cuStreamBeginCapture(stream_.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
               kAction);
  const CUresult issued = Issue();
  CUgraph recorded = nullptr;
  driver.Check(driver.cuStreamEndCapture(stream_.get(), &recorded), kAction);
  const Owned<CUgraph> graph = gpu_.Own(recorded, driver.cuGraphDestroy);
  driver.Check(issued, kAction);
  CUgraphExec executable = nullptr;
  driver.Check(driver.cuGraphInstantiateWithFlags(&executable, graph.get(), 0), kAction);
  return gpu_.Own(executable, driver.cuGraphExecDestroy);
}

}  // namespace weft::vm::cuda
