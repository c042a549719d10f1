#ifndef WEFT_CODEGEN_CUDA_TILE_PLANS_H_
#define WEFT_CODEGEN_CUDA_TILE_PLANS_H_

#include <cstdint>
#include <vector>

#include "codegen_cuda/warp_product.h"
#include "ir/expr.h"

// The cost model that shares out a matrix product between blocks, and within a block between warps.

namespace weft::cuda {

// A block has a warp for each slab of its tile and each share of the depth. It takes the depth in
// stages, in each of which a warp makes `steps` steps.
struct TileShape {
  int row_slabs;
  int column_slabs;
  int depth_warps;
  int steps;

  int warps() const { return row_slabs * column_slabs * depth_warps; }
  int stage_depth() const { return depth_warps * steps * kSlabDepth; }
  int stage_elements() const { return (row_slabs + column_slabs) * kSlabWidth * stage_depth(); }
  bool operator==(const TileShape&) const = default;
};

struct ProductSize {
  Expr batch;
  Expr rows;
  Expr columns;
  Expr depth;
  int operand_bytes;
  int sum_bytes;
};

struct TilePlan {
  TileShape shape;
  Expr parts;  // The blocks that split the depth of one tile. A second launch adds them up.
  Expr is_chosen;
};

// Exactly one is chosen, whatever the sizes turn out to be.
std::vector<TilePlan> PlanTiles(const ProductSize& size);

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_TILE_PLANS_H_
