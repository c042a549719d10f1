#ifndef WEFT_CODEGEN_CUDA_STAGED_OPERAND_H_
#define WEFT_CODEGEN_CUDA_STAGED_OPERAND_H_

#include <string_view>
#include <vector>

#include "codegen_cuda/slab_product.h"

namespace weft::cuda {

// The way of one operand of a tile through shared memory, a stage of the depth at a time. A stage
// keeps the direction that it has in global memory, so a block copies it in whole lines.
class StagedOperand {
 public:
  struct Layout {
    Value shared;
    int slabs;
    int depth;  // Of a stage.
    int threads;
  };

  StagedOperand(const Operand& operand, std::vector<Expr> inner_axes, const Layout& layout,
                const Substitution& batch, const Span& span, const Expr& thread);

  int size() const { return layout_.slabs * kSlabWidth * layout_.depth; }
  // Whether it is a plain copy, which needs no registers.
  bool is_asynchronous() const { return is_asynchronous_; }

  // These two bring a stage to offset `base` of the shared buffer. If it is asynchronous, the
  // second does nothing, and the copies have to be awaited.
  Block Request(const Expr& stage, const Expr& base) const;
  Block Deliver(const Expr& base) const;

  // A lane's part of one step of one slab.
  SlabPart Read(const Expr& base, const Expr& slab, const Expr& step, const Expr& lane,
                Block& block) const;

 private:
  // One vector that a thread moves in each stage.
  struct Pass {
    Expr exists;
    Expr line;
    Expr value;  // Of the inner axes.
    Expr in_transit;
  };

  int LineLength() const;
  Expr Offset(const Expr& line, const Expr& vector, int lanes) const;
  Expr ValueAt(const Pass& pass, const Expr& stage) const;

  const Operand& operand_;
  const std::vector<Expr> inner_axes_;
  const Layout layout_;
  const int lanes_;
  const Expr vector_;  // This thread's place in its lines.
  std::vector<Pass> passes_;
  bool is_asynchronous_ = false;
};

}  // namespace weft::cuda

#endif  // WEFT_CODEGEN_CUDA_STAGED_OPERAND_H_
