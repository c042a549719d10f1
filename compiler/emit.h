#ifndef WEFT_COMPILER_EMIT_H_
#define WEFT_COMPILER_EMIT_H_

#include <string>

#include "ir/graph.h"
#include "ir/target.h"
#include "vm/format.h"

namespace weft {

// Schedules and compiles the kernels of `module`, and plans its memory. Requires that no kOperator
// is left. `host` compiles the arithmetic on sizes; where it is the same object as `device`, the
// two share one image. `target_name` is "cpu", "cuda" or "cuda-sim". Calls Target::Schedule from
// several threads at once. Throws Error.
vm::Parts EmitExecutable(const Module& module, const Target& device, const Target& host,
                         const std::string& target_name, const DumpSink& dump = {});

}  // namespace weft

#endif  // WEFT_COMPILER_EMIT_H_
