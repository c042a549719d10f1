#ifndef WEFT_CODEGEN_CUDA_INTRINSICS_H_
#define WEFT_CODEGEN_CUDA_INTRINSICS_H_

#include <string>
#include <utility>
#include <vector>

#include "ir/expr.h"
#include "ir/stmt.h"
#include "vm/cuda/kernel_abi.h"

// What schedules may ask of a GPU beyond ordinary loop-level code.

namespace weft::cuda {

using vm::cuda::kMostSharedBytes;
using vm::cuda::kPortableSharedBytes;
using vm::cuda::kWarpSize;
using vm::cuda::Mma;

// Expressions.
inline constexpr char kThreadIndex[] = "thread_index";
inline constexpr char kHasTensorCores[] = "has_tensor_cores";  // Constant in each variant.
inline constexpr char kMaxNumber[] = "max_number";             // Of f32. Ignores a NaN.
// (u32): the same value, but ptxas cannot tell what it is.
inline constexpr char kOpaque[] = "opaque";

// Statements.
inline constexpr char kBlockBarrier[] = "block_barrier";
inline constexpr char kWarpBarrier[] = "warp_barrier";
// results... = (values..., lane): what that lane of the warp passed. The whole warp takes part.
inline constexpr char kShuffle[] = "shuffle";
// d0...d3 = (Mma, a0...a3, b0, b1, c0...c3), in PTX's order. The a and b are u32.
inline constexpr char kMma[] = "mma";
inline constexpr char kAtomicMax[] = "atomic_max";      // (address, i64)
inline constexpr char kAtomicClear[] = "atomic_clear";  // (address of an i64)
// (to, from, bytes, mask): starts an aligned copy into shared memory, of zeros unless `mask`.
inline constexpr char kStartCopy[] = "start_copy";
inline constexpr char kCommitCopies[] = "commit_copies";  // Makes a group of those started so far.
inline constexpr char kAwaitCopies[] = "await_copies";  // (n): all but this thread's last n groups.
// results... = (indices...), which are worked out here and not later. A result may be the very
// expression, which then stands for its value.
inline constexpr char kPin[] = "pin";
// A kernel may start while the one before it still runs. Until this, it may only read weights.
inline constexpr char kAwaitEarlierKernels[] = "await_earlier_kernels";

inline Stmt Perform(std::string name, std::vector<Expr> results = {},
                    std::vector<Expr> arguments = {}, std::vector<Address> addresses = {}) {
  return {.kind = Stmt::Kind::kIntrinsic,
          .vars = std::move(results),
          .exprs = std::move(arguments),
          .addresses = std::move(addresses),
          .name = std::move(name)};
}

inline Stmt ShuffleFrom(const Expr& lane, std::vector<Expr> results, std::vector<Expr> values) {
  values.push_back(Cast(DType::kI32, lane));
  return Perform(kShuffle, std::move(results), std::move(values));
}

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_INTRINSICS_H_
