#ifndef WEFT_CODEGEN_CPU_VECTOR_LOOP_H_
#define WEFT_CODEGEN_CPU_VECTOR_LOOP_H_

#include <functional>
#include <span>
#include <vector>

#include "codegen_cpu/machine.h"
#include "ir/expr.h"
#include "ir/lowering.h"
#include "ir/stmt.h"

namespace weft::cpu {

// Covers `axis` with vectors: `unroll` at a time, then singly, then a masked tail, leaving out what
// the extent rules out.
Block VectorLoop(const Expr& axis, int lanes, int unroll,
                 const std::function<Block(std::span<const Slice>)>& body);

// The machine's vector length, or a shorter one that covers all of `axis`.
int LanesFor(const Expr& axis, const CpuMachine& machine);

}  // namespace weft::cpu

#endif  // WEFT_CODEGEN_CPU_VECTOR_LOOP_H_
