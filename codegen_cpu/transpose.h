#ifndef WEFT_CODEGEN_CPU_TRANSPOSE_H_
#define WEFT_CODEGEN_CPU_TRANSPOSE_H_

#include <functional>
#include <optional>

#include "codegen_cpu/machine.h"
#include "ir/kernel.h"
#include "ir/stmt.h"

namespace weft::cpu {

// For a normalized Map that would gather along its last axis: another axis, along which it could
// read contiguously.
std::optional<Expr> TransposedAxis(const Stage& stage, const CpuMachine& machine);

// Runs such a Map in square blocks. Each block of the gathered loads is read along `axis` and
// transposed in registers; `lower` then gives the loops of the Map over that block.
Block TransposingLoops(const Stage& stage, const Expr& axis, const CpuMachine& machine,
                       const std::function<Block(const Stage&)>& lower);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_TRANSPOSE_H_
