#ifndef WEFT_VM_CUDA_SIMULATE_GRID_H_
#define WEFT_VM_CUDA_SIMULATE_GRID_H_

#include <cstdint>
#include <string>
#include <vector>

#include "vm/cuda/kernel_abi.h"

namespace weft::vm::cuda {

struct AddressRange {
  int64_t begin = 0;
  int64_t size = 0;

  bool Holds(int64_t address, int64_t bytes) const {
    return address >= begin && address - begin <= size - bytes;
  }
};

struct SimulatedGrid {
  SimulatedKernel kernel = nullptr;
  int64_t blocks = 0;
  int block_threads = 0;
  int64_t shared_bytes = 0;
  std::vector<int64_t> parameters;
  std::vector<AddressRange> buffers;
};

// Fills in an image's table of kHookCount hooks.
void InstallHooks(SimulatorHook* table);

// Runs the blocks in turn, each thread on a fiber. Stops at the first access that is out of bounds
// or misaligned, race in shared memory or scratch, or barrier that not all threads reach, and
// returns a description of it. Otherwise returns nothing.
std::string SimulateGrid(const SimulatedGrid& grid);

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_SIMULATE_GRID_H_
