#ifndef WEFT_CODEGEN_CPU_NARROW_WEIGHTS_H_
#define WEFT_CODEGEN_CPU_NARROW_WEIGHTS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen_cpu/machine.h"
#include "ir/contraction.h"
#include "ir/kernel.h"
#include "ir/stmt.h"

namespace weft::cpu {

// Code for one panel of a Contract whose right operand is computed from narrower panels, as
// KeepWeightsNarrow leaves it. A step is one point of the inner axes, in row-major order.
class NarrowWeights {
 public:
  static std::optional<NarrowWeights> Match(const Stage& stage, const Contraction& product,
                                            const Expr& panel, int64_t width,
                                            const CpuMachine& machine);

  // Whether the activations are bytes with a scale for each block. Only Multiply takes those.
  bool multiplies_integers() const { return bytes_.defined(); }

  // Writes the sums of a few rows to sums[first_sum_row...], unpacking the weights in registers.
  Block Multiply(const Expr& first_row, int rows, const Value& sums,
                 const Expr& first_sum_row) const;

  // Writes the weights of some steps to `piece`, as floats, for many rows to use. Both numbers are
  // of whole words.
  Block Expand(const Expr& first_step, const Expr& steps, const Value& piece) const;

  // Where the bulk of the weights of a step lie, and how many bytes those of `steps` take.
  Address AddressOf(const Expr& step) const;
  Expr BytesOf(const Expr& steps) const;

  static constexpr int64_t kMostStepsPerWord = 16;

 private:
  NarrowWeights(const Stage& stage, Contraction product, const Expr& panel, int64_t width,
                const CpuMachine& machine);
  void FindBlocks();
  void FindIntegers();
  Substitution AtVector(int vector) const;
  Block MultiplyFloats(const std::vector<ExprMapper>& cells, const std::vector<Expr>& sums) const;
  Block MultiplyIntegers(const std::vector<ExprMapper>& cells, const std::vector<Expr>& sums,
                         const std::vector<Expr>& row_totals) const;

  Contraction product_;
  Expr panel_;
  int64_t width_;
  int lanes_;
  int vectors_;
  bool has_vnni_;
  // The inner axes: those that the scale varies with, then the others but the field, which is the
  // last and counts within a word. Without words it is the constant 0.
  std::vector<Expr> blocks_;
  std::vector<Expr> words_;
  Expr field_ = 0;
  int fields_ = 1;
  Expr bulk_;  // The load from the largest buffer.
  // The right operand is `level_` * `scale_`.
  Expr level_;
  Expr scale_;
  // For integers, the left is `bytes_` * `byte_scale_`, and the level a field less `zero_`.
  Expr bytes_;
  Expr byte_scale_;
  Expr zero_;
};

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_NARROW_WEIGHTS_H_
