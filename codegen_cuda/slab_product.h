#ifndef WEFT_CODEGEN_CUDA_SLAB_PRODUCT_H_
#define WEFT_CODEGEN_CUDA_SLAB_PRODUCT_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen_cuda/block_program.h"
#include "codegen_cuda/warp_product.h"
#include "ir/contraction.h"
#include "ir/kernel.h"

namespace weft::cuda {

using Vectors = std::vector<Expr>;  // A lane's part of a slab, as it is loaded.

// Between four scalars and a vector of them.
Expr AsVector(std::span<const Expr> elements);
inline Expr ElementOf(const Expr& vector, int i) { return FirstLane(Shuffle(vector, i)); }

struct Operand {
  std::string name;
  Expr value;
  std::vector<Expr> axes;           // The rows or the columns.
  bool vectors_run_across = false;  // Along `axes`, and not along the depth.

  Expr width() const { return Product(Extents(axes)); }
  Vectors Locals(std::string_view role) const;
  SlabPart Unpack(const Vectors& vectors) const;
};

// The rows or the columns of a tile.
class Span {
 public:
  Span() = default;
  Span(const Operand& operand, const Expr& first_slab, int slabs, Block& block);

  const Expr& first_slab() const { return first_slab_; }
  // These two are of vector number `within` of the tile. The axes must hold whole vectors.
  Substitution At(const Expr& within, int lanes) const;
  Expr Holds(const Expr& within, int lanes) const { return within < length_ / lanes; }

 private:
  std::vector<Expr> axes_;
  Expr first_slab_;
  Expr first_;
  Expr length_;
};

// Where a tile lies.
struct Origin {
  Substitution batch;
  Span rows;
  Span columns;
};

// A matrix product cut into slabs: the loads and stores from which schedules are made.
class SlabProduct {
 public:
  // `stage` has flat accesses, and must outlive it. `name` sets its locals apart.
  SlabProduct(const Stage& stage, const Contraction& product, const std::string& name = "");

  const Operand& left() const { return left_; }
  const Operand& right() const { return right_; }
  const Expr& steps() const { return steps_; }

  Shape Grid(int row_slabs, int column_slabs) const;
  Origin Locate(const Expr& tile, int row_slabs, int column_slabs, Block& block) const;

  // A lane's vectors of one slab, as functions of the inner axes. Past the edge of the matrix it
  // repeats what lies inside, which needs no mask.
  Vectors Bind(const Operand& operand, const Origin& origin, const Expr& slab, const Expr& lane,
               Block& block) const;
  // Their values at the four depths of `quad`. Past the depth they are zeros.
  Vectors Load(const Operand& operand, const Vectors& bound, const Expr& quad) const;
  // Loads slab number `step` of the depth, if there is one, into the locals "next".
  Stmt Fetch(const Operand& operand, const Vectors& bound, const Expr& step,
             const Expr& lane) const;

  SlabSums StartSums(Block& block) const;
  // Makes `stores`, in which the stage's first state is the sum. The warp's slab is `row_slab` and
  // `column_slab` within the tile. Sums go through shared memory,
  // which adds up those of `warps` neighbouring warps in a fixed order and lets the stores run
  // along whichever axis is contiguous. If the stores load little, they do so in `earlier`.
  void Finish(const SlabSums& sums, int warps, const Origin& origin, const Expr& row_slab,
              const Expr& column_slab, const std::vector<Store>& stores, BlockProgram& program,
              Block& block, Block* earlier = nullptr) const;

 protected:
  const Stage& stage_;
  const std::string name_;
  const std::vector<Expr> batch_;
  const Operand left_;
  const Operand right_;
  const DType sum_type_;
  const Expr depth_;
  const Expr steps_;  // Slabs of depth.
};

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_SLAB_PRODUCT_H_
