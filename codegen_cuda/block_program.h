#ifndef WEFT_CODEGEN_CUDA_BLOCK_PROGRAM_H_
#define WEFT_CODEGEN_CUDA_BLOCK_PROGRAM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "ir/stmt.h"
#include "ir/target.h"
#include "ir/traverse.h"

namespace weft::cuda {

// Schedules aim to fill a GPU of this size. The real count would make the order of sums, and so the
// results, depend on the machine.
inline constexpr int64_t kMultiprocessors = 132;
inline constexpr int kVectorBytes = 16;

// Gathers the memory that one launch's blocks need, and wraps their code into an entry point.
class BlockProgram {
 public:
  explicit BlockProgram(int threads);

  int threads() const { return threads_; }
  const Expr& thread() const { return thread_; }

  Value Allocate(DType type, const Expr& size, MemorySpace space);
  // Allocates the first `size` elements of `buffer`.
  void Place(const Value& buffer, const Expr& size, MemorySpace space);
  // Later shared buffers may overlap the earlier ones.
  void ReuseShared() { shared_end_ = 0; }

  // Runs `body` once for each value of the axis `task`.
  Launch Finish(const Expr& task, Block body) &&;

 private:
  bool OnlyReadsWeights(const Stmt& stmt) const;

  int threads_;
  Expr thread_;
  Block allocations_;
  Expr shared_end_ = 0;
  Expr shared_bytes_ = 0;
  Expr scratch_bytes_ = 0;
};

// Binds `value`, which must lie in [0, extent), to a variable that carries those bounds.
Expr Let(Block& block, const std::string& name, const Expr& extent, const Expr& value);

// Equal to `first`, a number of a vector of `axes`. But where only the outer axes have unknown
// extents, the digits of this plus a little take only 32-bit arithmetic.
Expr LetStart(Block& block, const std::string& name, const std::vector<Expr>& axes, int lanes,
              const Expr& first);

// Puts `axes` at vector number `number` of their points in row-major order.
Substitution AtVector(const std::vector<Expr>& axes, const Expr& number, int lanes);

// Whether vectors of `lanes` never straddle two runs of the last of `axes`.
bool HoldsWholeVectors(const std::vector<Expr>& axes, int lanes);

// The stores at a place, where `condition` holds.
std::vector<Store> Placed(std::vector<Store> stores, const ExprMapper& place,
                          const Expr& condition = true);

// The power of two in [1, limit] that is nearest above `n`.
int PowerOfTwoNear(int64_t n, int limit);

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_BLOCK_PROGRAM_H_
