#ifndef WEFT_CODEGEN_CPU_CPU_TARGET_H_
#define WEFT_CODEGEN_CPU_CPU_TARGET_H_

#include <memory>
#include <string>

#include "ir/target.h"

namespace weft {

// The back end for an LLVM processor name, or for this machine if `cpu` is
// empty. Its images are ELF shared objects.
std::unique_ptr<Target> MakeCpuTarget(const std::string& cpu = "");

}  // namespace weft

#endif  // WEFT_CODEGEN_CPU_CPU_TARGET_H_
