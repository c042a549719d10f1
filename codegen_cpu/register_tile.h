#ifndef WEFT_CODEGEN_CPU_REGISTER_TILE_H_
#define WEFT_CODEGEN_CPU_REGISTER_TILE_H_

#include <cstdint>
#include <vector>

#include "codegen_cpu/machine.h"
#include "ir/expr.h"
#include "ir/stmt.h"

namespace weft::cpu {

int DotLength(const CpuMachine& machine);

// The most vectors in a row of a register tile, and the most rows of `vectors` each.
int TileVectors(const CpuMachine& machine);
int TileRows(int vectors, const CpuMachine& machine);

// One level of a tile's inner loops. Strides count elements of the sums' type.
struct TileLoop {
  Expr extent = 1;
  Expr left_stride = 0;
  Expr right_stride = 0;
};

// sums[r, c] (+)= the sum over `segments` and `run` of left[r] * right[c]
struct TileCall {
  DType type;
  int lanes;
  int dot_length;             // Over 1, each element of an operand holds that many narrow integers.
  bool may_saturate = false;  // See SaturationRepair.
  // The size of this tile, and the sizes that it may have, the commonest first. Each size has its
  // own exact code, which all the kernels of an image share.
  Expr rows;
  Expr vectors;
  std::vector<int> row_choices;
  std::vector<int> vector_choices;

  std::vector<Address> left;  // One for each row of the largest choice.
  Address right;
  Address sums;
  Expr sums_stride;
  Expr accumulates;
  std::vector<TileLoop> segments;
  TileLoop run;
  // The tile prefetches this many elements, evenly over its steps.
  Address prefetch;
  Expr prefetch_size;
};

// Sets `local` to the bytes at `address`, whatever their type.
Stmt LoadBytes(const Expr& local, const Address& address);

Stmt CallTile(const TileCall& call, const CpuMachine& machine);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_REGISTER_TILE_H_
