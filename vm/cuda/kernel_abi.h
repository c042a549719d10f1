#ifndef WEFT_VM_CUDA_KERNEL_ABI_H_
#define WEFT_VM_CUDA_KERNEL_ABI_H_

#include <cstdint>
#include <string_view>

// What the CUDA device and the code generated for it agree on.
//
// An image is PTX text, or several for different processors with a zero byte between them. The VM
// loads the one with the highest ".target sm_NN" that the GPU can run.
//
// A kernel has 64-bit parameters: (tasks, scratch, scratch_stride, error, arguments...), where the
// arguments are the buffers' addresses and then the scalars. With more than kMaxDirectArguments of
// them, one parameter takes their place: the address of an array of them in global memory.
//
// Grids and blocks have one dimension, and block b runs task b. Only if a kernel has scratch may
// the grid be smaller than `tasks`; the block then goes on to b + grid size, and so on. Its scratch
// starts at scratch + b * scratch_stride. All shared memory is dynamic.
//
// A failed check claims error[0] by a compare-and-swap from 0 to its position plus one; the thread
// that wins stores the culprit in error[1]. Later kernels still run.
//
// In PTX for sm_90 and later, a kernel touches only weights before its griddepcontrol.wait, so the
// VM may start it while the previous one runs.
//
// Every buffer, and each block's scratch, is aligned to kBufferAlignment.

namespace weft::vm::cuda {

inline constexpr int kFixedParameters = 4;
inline constexpr int kMaxParameterBytes = 4096;
inline constexpr int kMaxDirectArguments = kMaxParameterBytes / 8 - kFixedParameters;
inline constexpr int kBufferAlignment = 256;
inline constexpr int kWarpSize = 32;
// Every GPU has the first. From sm_80 they have the second, so code for an earlier one uses no more
// than the first, whatever its launch asks for.
inline constexpr int kPortableSharedBytes = 64 << 10;
inline constexpr int kMostSharedBytes = 99 << 10;

// For the simulator, an image is a shared object for the host. A kernel is the program of one
// thread, and takes the same parameters as an array.
using SimulatedKernel = void (*)(const int64_t* parameters);

// The image defines and exports a zeroed array of this name, of up to kHookCount function pointers,
// which the simulator fills in. Each takes four int64_t, ignoring those not listed, and returns
// one.
inline constexpr std::string_view kHookTableSymbol = "weft_simulator_hooks";
using SimulatorHook = int64_t (*)(int64_t, int64_t, int64_t, int64_t);

enum class Hook : uint8_t {
  kThreadIndex,
  kBlockIndex,
  kGridSize,
  kSharedMemory,  // The address of the block's shared memory.
  kBlockBarrier,  // bar.sync
  kWarpBarrier,   // bar.warp.sync, over the whole warp.
  // (bits, lane): the `bits` that lane `lane` of this warp passed. The whole warp takes part.
  kShuffle,
  // (Mma, a, b, c): mma.sync.aligned.row.col. The last three are the addresses of this thread's
  // 32-bit registers, in PTX's order. The four of `c` are f32, and receive the result.
  kMma,
  // (address, bytes, alignment): announces an access, which the kernel then makes itself. It does
  // not return from a bad one. Stack memory may be announced or not; `error` and the array of
  // arguments must not be.
  kRead,
  kWrite,
  kAtomic,
  // (to, from, bytes, mask): cp.async, of zeros unless `mask`. It announces its own accesses.
  kStartCopy,
  kCommitCopies,
  kAwaitCopies,  // (groups): returns when no more than that many are unfinished.
};
inline constexpr int kHookCount = static_cast<int>(Hook::kAwaitCopies) + 1;

// Each has four registers of `a` and two of `b`.
enum class Mma : uint8_t { kF16M16N8K16, kBF16M16N8K16, kTF32M16N8K8 };

}  // namespace weft::vm::cuda

#endif  // WEFT_VM_CUDA_KERNEL_ABI_H_
