#ifndef WEFT_VM_CUDA_COMMAND_QUEUE_H_
#define WEFT_VM_CUDA_COMMAND_QUEUE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "vm/cuda/gpu.h"

namespace weft::vm::cuda {

// Holds back work until the host needs its results. A batch that recurs, with all its arguments,
// becomes a CUDA Graph, which costs one launch in all.
class CommandQueue {
 public:
  struct Kernel {
    CUfunction function;
    int64_t blocks;
    int64_t block_threads;
    int64_t shared_bytes;
    bool can_start_early;
    std::span<const int64_t> parameters;
    // For the simulator.
    std::span<const int64_t> buffer_addresses;
    std::span<const int64_t> buffer_sizes;
  };

  explicit CommandQueue(const Gpu& gpu) : gpu_(gpu), stream_(gpu.NewStream()) {}

  void Upload(int64_t to, const void* from, int64_t bytes);
  void Download(void* to, int64_t from, int64_t bytes);
  void CopyOnDevice(int64_t to, int64_t from, int64_t bytes);
  void Launch(const Kernel& kernel);

  int64_t size() const { return commands_; }
  // Runs what is queued, and waits for it. A batch that copies pageable memory, or a caller's,
  // must not be `repeatable`.
  void Run(bool repeatable);
  void Clear();
  // Graphs refer to memory, so freeing some calls for this.
  void ForgetGraphs() { graphs_.clear(); }

 private:
  struct Graph {
    std::vector<int64_t> words;
    Owned<CUgraphExec> executable;
  };

  void Add(std::span<const int64_t> fixed);
  CUresult Issue() const;
  // Null if the batch is not yet worth one.
  CUgraphExec FindGraph();
  Owned<CUgraphExec> Capture() const;

  const Gpu& gpu_;
  const Owned<CUstream> stream_;
  std::vector<int64_t> words_;  // The commands, encoded. This is also the key of their graph.
  int64_t commands_ = 0;
  std::vector<Graph> graphs_;                   // The most recently used comes first.
  absl::flat_hash_map<size_t, int> sightings_;  // Of batches with no graph, by hash.
};

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_COMMAND_QUEUE_H_
