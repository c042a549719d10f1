#ifndef WEFT_CODEGEN_CPU_MATRIX_VECTOR_LOOPS_H_
#define WEFT_CODEGEN_CPU_MATRIX_VECTOR_LOOPS_H_

#include <optional>

#include "codegen_cpu/machine.h"
#include "ir/kernel.h"
#include "ir/stmt.h"

namespace weft::cpu {

// If a normalized stage multiplies vectors by a matrix of f32 that lies in rows or in columns, as
// attention does with a cache, loops that read the matrix in order and prefetch it.
std::optional<Block> MatrixVectorLoops(const Stage& stage, const CpuMachine& machine);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_MATRIX_VECTOR_LOOPS_H_
