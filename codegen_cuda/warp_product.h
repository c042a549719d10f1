#ifndef WEFT_CODEGEN_CUDA_WARP_PRODUCT_H_
#define WEFT_CODEGEN_CUDA_WARP_PRODUCT_H_

#include <array>

#include "ir/expr.h"
#include "ir/stmt.h"

// The innermost step of a matrix product: a warp multiplies slabs of 32 rows or columns by 16 steps
// of depth, which it holds in registers.
//
// Lane 4g + t holds rows (or columns) 4g...4g + 3 at depths 4t...4t + 3, which it can load as four
// vectors in either direction. This is not the order in which mma numbers them, but a product does
// not care how rows, columns and depths are permuted. The lane's sums come out as rows 4g...4g + 3
// at columns 8t...8t + 7.

namespace weft::cuda {

inline constexpr int kSlabWidth = 32;
inline constexpr int kSlabDepth = 16;
inline constexpr int kQuad = 4;
// Rows of sums in shared memory are padded, so that a column does not lie in one bank.
inline constexpr int kSumsPitch = kSlabWidth + kQuad;

using SlabPart = std::array<std::array<Expr, kQuad>, kQuad>;      // By row or column, then depth.
using SlabSums = std::array<std::array<Expr, 2 * kQuad>, kQuad>;  // Locals, by row, then column.

// Adds `left` times `right` to `sums`. Halves and f32 use tensor cores where there are any, the
// latter without losing precision.
Block MultiplySlabs(const SlabPart& left, const SlabPart& right, const SlabSums& sums,
                    const Expr& lane);

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_WARP_PRODUCT_H_
