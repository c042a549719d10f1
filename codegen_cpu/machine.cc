#include "codegen_cpu/machine.h"

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/error.h"
#include "codegen_llvm/compile.h"
#include "codegen_llvm/emitter.h"
#include "codegen_llvm/machine_spec.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/TargetParser/Host.h"

namespace weft {
namespace {

constexpr char kX86[] = "x86_64-unknown-linux-gnu";
constexpr char kArm[] = "aarch64-unknown-linux-gnu";

// Code uses no extension but these, so that the VM can check for all that it needs.
constexpr const char* kX86Features[] = {
    "sse3",     "ssse3",    "sse4.1",     "sse4.2",     "popcnt",  "avx",      "avx2",
    "fma",      "f16c",     "bmi",        "bmi2",       "avx512f", "avx512vl", "avx512bw",
    "avx512dq", "avx512cd", "avx512vbmi", "avx512vnni", "avxvnni"};

bool Has(const CpuMachine& machine, const char* feature) {
  return std::ranges::count(machine.features, feature) > 0;
}

// Null if the architecture has no such processor.
std::unique_ptr<llvm::MCSubtargetInfo> FindProcessor(const char* name, const std::string& cpu) {
  codegen::InitializeLlvm();
  const llvm::Triple triple(name);
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) Unsupported(error);
  std::unique_ptr<llvm::MCSubtargetInfo> info(target->createMCSubtargetInfo(triple, "", ""));
  if (!info->isCPUStringValid(cpu)) return nullptr;
  info.reset(target->createMCSubtargetInfo(triple, cpu, ""));
  return triple.isX86() && !info->checkFeatures("+64bit") ? nullptr : std::move(info);
}

CpuMachine DescribeX86(const std::string& cpu, llvm::function_ref<bool(const char*)> supports) {
  CpuMachine machine{.triple = kX86, .cpu = cpu};
  for (const char* feature : kX86Features) {
    if (supports(feature)) machine.features.emplace_back(feature);
  }
  machine.has_fma = Has(machine, "fma");
  machine.has_masked_loads = Has(machine, "avx");
  if (Has(machine, "avx")) machine.vector_bytes = 32;
  if (Has(machine, "avx512f")) {
    machine.vector_bytes = 64;
    machine.vector_registers = 32;
    machine.l2_bytes = int64_t{1} << 20;
  }
  return machine;
}

CpuMachine DescribeArm(const std::string& cpu) {
  return {.triple = kArm,
          .cpu = cpu,
          .vector_registers = 32,
          .has_fma = true,
          .l1_bytes = int64_t{64} << 10};
}

// Asks the processor for its features, since a virtual machine may hide some that its name implies.
CpuMachine DescribeHost() {
  const std::string cpu = llvm::sys::getHostCPUName().str();
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  CpuMachine machine =
      llvm::Triple(llvm::sys::getProcessTriple()).isX86()
          ? DescribeX86(cpu, [&](const char* name) { return features.lookup(name); })
          : DescribeArm(cpu);
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) machine.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) machine.l2_bytes = bytes;
  return machine;
}

codegen::MachineSpec SpecOf(const CpuMachine& machine) {
  const bool is_arm = machine.triple == kArm;
  codegen::MachineSpec spec{.triple = machine.triple,
                            .cpu = is_arm ? "generic" : "x86-64",
                            .tune_cpu = machine.cpu,
                            .vector_bytes = machine.vector_bytes,
                            .has_fma = machine.has_fma,
                            .has_f16_conversions = is_arm || Has(machine, "f16c"),
                            .has_nan_propagating_max = is_arm,
                            .has_masked_loads = machine.has_masked_loads};
  for (const std::string& feature : machine.features) {
    absl::StrAppend(&spec.features, spec.features.empty() ? "+" : ",+", feature);
  }
  return spec;
}

class CpuEmitter final : public codegen::Emitter {
 public:
  using Emitter::Emitter;

 private:
  // "dot4" and "dot2" add the products of the u8 and i8, or of the i16, in each i32 lane to a sum.
  // "small_dot4" is quicker without VNNI, but may saturate (ir/byte_pairs.h). "load" reads any type
  // at an address.
  Values EmitIntrinsic(const std::string& name, const Values& arguments,
                       const std::vector<llvm::Type*>& types) override {
    if (name == "load") return {b_.CreateAlignedLoad(types[0], arguments[0], llvm::Align(1))};
    if (name == kLoadAcquire) return {LoadAcquire(arguments[0])};
    if (name == kStoreRelease) {
      b_.CreateStore(arguments[1], arguments[0])->setAtomic(llvm::AtomicOrdering::Release);
      return {};
    }
    if (name == kPause) {
      Pause();
      return {};
    }
    if (name != "dot4" && name != "dot2" && name != "small_dot4") {
      return Emitter::EmitIntrinsic(name, arguments, types);
    }
    const int lanes =
        static_cast<int>(llvm::cast<llvm::FixedVectorType>(types[0])->getNumElements());
    const auto call = [&](const std::string& instruction, Values operands) {
      const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID("llvm.x86." + instruction);
      llvm::FunctionType* signature = llvm::Intrinsic::getType(b_.getContext(), id);
      for (size_t i = 0; i < operands.size(); ++i) {
        if (!operands[i]->getType()->isVectorTy())
          operands[i] = b_.CreateVectorSplat(lanes, operands[i]);
        operands[i] = b_.CreateBitCast(operands[i], signature->getParamType(i));
      }
      return b_.CreateIntrinsic(id, {}, operands);
    };
    if (name == "dot4" && spec_.features.find("vnni") != std::string::npos) {
      return {call(absl::StrCat("avx512.vpdpbusd.", 32 * lanes), arguments)};
    }
    if (name == "dot4") {
      // Neither the top bits of the u8 nor the other bits can saturate alone.
      Values sum = {arguments[0]};
      for (const uint32_t bits : {0x80808080U, 0x7F7F7F7FU}) {
        sum = EmitIntrinsic("small_dot4", {sum[0], b_.CreateAnd(arguments[1], bits), arguments[2]},
                            types);
      }
      return sum;
    }
    Values halves = {arguments[1], arguments[2]};
    if (name == "small_dot4") {
      halves = {call(lanes == 16 ? "avx512.pmaddubs.w.512" : "avx2.pmadd.ub.sw", halves),
                b_.getInt32(0x00010001)};
    }
    llvm::Value* products = call(lanes == 16 ? "avx512.pmaddw.d.512" : "avx2.pmadd.wd", halves);
    // Were LLVM to see the sum, it would regroup those of several steps, and run out of registers.
    auto* opaque = llvm::InlineAsm::get(llvm::FunctionType::get(types[0], types, false), "", "=v,0",
                                        /*hasSideEffects=*/false);
    return {b_.CreateCall(opaque, b_.CreateAdd(products, arguments[0]))};
  }

  llvm::Value* LoadAcquire(llvm::Value* address) {
    // Other threads write this function's buffers, which noalias would deny.
    for (llvm::Argument& argument : b_.GetInsertBlock()->getParent()->args()) {
      argument.removeAttr(llvm::Attribute::NoAlias);
    }
    llvm::LoadInst* load = b_.CreateLoad(b_.getInt64Ty(), address);
    load->setAtomic(llvm::AtomicOrdering::Acquire);
    return load;
  }

  // Arm's own hint takes no time on most processors.
  void Pause() {
    b_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(b_.getVoidTy(), false),
                                       spec_.triple == kArm ? "isb" : "pause", "",
                                       /*hasSideEffects=*/true));
  }

  void DefineEntryPoint(const LoopFunction& function) override {
    llvm::Type* pointer = b_.getPtrTy();
    llvm::Function* entry =
        BeginFunction(function.name, {pointer, b_.getInt64Ty(), b_.getInt64Ty(), pointer, pointer});
    EmitBody(function,
             LoadWords(entry->getArg(0), function.buffers.size() + function.scalars.size()),
             {.first_task = entry->getArg(1),
              .end_task = entry->getArg(2),
              .scratch = entry->getArg(3),
              .error = entry->getArg(4)});
  }
};

}  // namespace

std::vector<std::string> CpuMachine::RequiredFeatures() const {
  std::vector<std::string> required = {triple.substr(0, triple.find('-'))};
  required.insert(required.end(), features.begin(), features.end());
  return required;
}

CpuMachine DescribeCpu(const std::string& cpu) {
  if (cpu.empty() || cpu == "native") return DescribeHost();
  if (cpu.find(',') != cpu.npos) Fail("only weft-compile takes several processors: '", cpu, "'");
  if (const auto info = FindProcessor(kX86, cpu)) {
    return DescribeX86(
        cpu, [&](const char* name) { return info->checkFeatures(absl::StrCat("+", name)); });
  }
  if (FindProcessor(kArm, cpu)) return DescribeArm(cpu);
  Fail("unknown processor '", cpu,
       "': expected LLVM's name of an x86-64 or AArch64 one, such as x86-64-v3, znver4, "
       "sapphirerapids or neoverse-n1");
}

std::string CompileForCpu(const CpuMachine& machine, std::span<const LoopFunction> entry_points,
                          const DumpSink& dump) {
  const codegen::MachineSpec spec = SpecOf(machine);
  const auto write = [&](llvm::Module& module, std::span<const LoopFunction* const> functions) {
    CpuEmitter emitter(spec, module);
    for (const LoopFunction* function : functions) emitter.Define(*function);
  };
  return codegen::CompileSharedObject(spec, entry_points, write, dump);
}

}  // namespace weft
