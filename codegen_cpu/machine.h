#ifndef WEFT_CODEGEN_CPU_MACHINE_H_
#define WEFT_CODEGEN_CPU_MACHINE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/stmt.h"
#include "ir/target.h"

namespace weft {

inline constexpr int kCacheLineBytes = 64;
// Two units that each take four cycles for a multiply-add.
inline constexpr int kSumsInFlight = 8;

// A processor, as far as schedules and the emitter need to know it.
struct CpuMachine {
  std::string triple;
  std::string cpu;  // LLVM's name. It only guides instruction choice and order.
  // The extensions of the baseline that code may use, by LLVM's names.
  std::vector<std::string> features;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_masked_loads = false;  // Of 32- and 64-bit elements, and stores too.
  bool has_fma = false;
  // Data caches of one core: the host's own, else typical.
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;

  // "x86_64" or "aarch64", then `features`.
  std::vector<std::string> RequiredFeatures() const;
};

// Intrinsic statements for threads that share memory.
inline constexpr char kLoadAcquire[] = "load_acquire";    // i64 = (address)
inline constexpr char kStoreRelease[] = "store_release";  // (address, i64)
inline constexpr char kPause[] = "pause";

// By an LLVM name of an x86-64 or AArch64 processor, or this machine's if `cpu`
// is empty or "native". Fails for any other name.
CpuMachine DescribeCpu(const std::string& cpu);

// An ELF shared object that exports `entry_points`. It imports only from libm
// and libc. `dump` may be empty; it receives kernels.N.ll and kernels.N.s.
std::string CompileForCpu(const CpuMachine& machine, std::span<const LoopFunction> entry_points,
                          const DumpSink& dump);

}  // namespace weft

#endif  // WEFT_CODEGEN_CPU_MACHINE_H_
