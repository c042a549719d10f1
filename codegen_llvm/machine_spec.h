#ifndef WEFT_CODEGEN_LLVM_MACHINE_SPEC_H_
#define WEFT_CODEGEN_LLVM_MACHINE_SPEC_H_

#include <string>

namespace weft::codegen {

// How many expressions the emitter interleaves, and so a schedule should offer it at once. More
// would not fit the registers.
inline constexpr int kInterleavedChains = 4;

// A target in LLVM's terms, and the facts about it that change what the emitter writes.
struct MachineSpec {
  std::string triple;
  std::string cpu;
  std::string tune_cpu;
  std::string features;   // "+avx2,+fma"
  int vector_bytes = 16;  // Of one register.
  bool has_fma = false;
  bool has_f16_conversions = false;
  bool has_nan_propagating_max = false;
  bool has_masked_loads = false;
  // It prefers 32-bit indices, has only plain vector accesses, and shares memory between threads.
  bool is_gpu = false;
  bool observes_accesses = false;  // Whether to call Emitter::ObserveAccess.
  int buffer_alignment = 1;        // Of an entry point's buffers, beyond that of their elements.
};

}  // namespace weft::codegen

#endif  // WEFT_CODEGEN_LLVM_MACHINE_SPEC_H_
