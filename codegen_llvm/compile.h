#ifndef WEFT_CODEGEN_LLVM_COMPILE_H_
#define WEFT_CODEGEN_LLVM_COMPILE_H_

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "codegen_llvm/machine_spec.h"
#include "ir/stmt.h"
#include "ir/target.h"

namespace llvm {
class Module;
}

namespace weft::codegen {

// Makes LLVM's targets known. Thread-safe.
void InitializeLlvm();

// Defines the functions in the module, through a target's Emitter.
using ModuleWriter = std::function<void(llvm::Module&, std::span<const LoopFunction* const>)>;

// Compiles `entry_points`, and once each the functions that they call, to object files (for a GPU,
// to PTX). The modules are compiled in parallel; their number does not depend on this machine.
std::vector<std::string> CompileModules(const MachineSpec& spec,
                                        std::span<const LoopFunction> entry_points,
                                        const ModuleWriter& write, const DumpSink& dump);

// As CompileModules, then links the objects into an ELF shared object that depends on libm.
std::string CompileSharedObject(const MachineSpec& spec, std::span<const LoopFunction> entry_points,
                                const ModuleWriter& write, const DumpSink& dump);

}  // namespace weft::codegen

#endif  // WEFT_CODEGEN_LLVM_COMPILE_H_
