// Uses LLVM's C interface, whose headers compile in a fraction of the time of the pass builder's.

#include "codegen_llvm/compile.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/error.h"
#include "base/parallel.h"
#include "codegen_llvm/link.h"
#include "llvm-c/Analysis.h"
#include "llvm-c/Core.h"
#include "llvm-c/Target.h"
#include "llvm-c/TargetMachine.h"
#include "llvm-c/Transforms/PassBuilder.h"

namespace weft::codegen {
namespace {

// Schedules have already vectorized and unrolled, so this only cleans up. The back end's own passes
// add strength reduction.
constexpr char kPipeline[] =
    "always-inline,globaldce,function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,"
    "simplifycfg,reassociate,loop-mssa(licm),early-cse<memssa>,instcombine<no-verify-fixpoint>,"
    "simplifycfg)";

// Enough to balance the threads, and few enough that setting up each does not show.
constexpr size_t kMaxModules = 16;
constexpr size_t kMinFunctionsPerModule = 2;

template <typename Handle>
auto Own(Handle* handle, void (*dispose)(Handle*)) {
  return std::unique_ptr<Handle, void (*)(Handle*)>(handle, dispose);
}

std::string TakeMessage(char* message) { return Own(message, LLVMDisposeMessage).get(); }

struct CompiledModule {
  std::string code;
  std::string llvm_text;  // These two only for a dump.
  std::string assembly;
};

LLVMTargetMachineRef CreateMachine(const MachineSpec& spec) {
  InitializeLlvm();
  LLVMTargetRef target = nullptr;
  char* error = nullptr;
  if (LLVMGetTargetFromTriple(spec.triple.c_str(), &target, &error))
    Unsupported(TakeMessage(error));
  return LLVMCreateTargetMachine(target, spec.triple.c_str(), spec.cpu.c_str(),
                                 spec.features.c_str(), LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                 LLVMCodeModelDefault);
}

std::string GenerateCode(LLVMTargetMachineRef machine, LLVMModuleRef module,
                         LLVMCodeGenFileType type) {
  LLVMMemoryBufferRef buffer = nullptr;
  char* error = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &error, &buffer)) {
    InternalError("LLVM cannot generate code: ", TakeMessage(error));
  }
  const auto owner = Own(buffer, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

CompiledModule CompileModule(const MachineSpec& spec,
                             std::span<const LoopFunction* const> functions,
                             const ModuleWriter& write, bool keep_text) {
  const auto machine = Own(CreateMachine(spec), LLVMDisposeTargetMachine);
  const auto context = Own(LLVMContextCreate(), LLVMContextDispose);
  LLVMContextSetDiscardValueNames(context.get(), !keep_text);
  const auto module =
      Own(LLVMModuleCreateWithNameInContext("kernels", context.get()), LLVMDisposeModule);
  LLVMSetTarget(module.get(), spec.triple.c_str());
  LLVMSetModuleDataLayout(
      module.get(), Own(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData).get());
  write(*reinterpret_cast<llvm::Module*>(module.get()), functions);

  char* report = nullptr;
  const bool broken = LLVMVerifyModule(module.get(), LLVMReturnStatusAction, &report);
  const std::string faults = TakeMessage(report);
  if (broken) InternalError("invalid LLVM IR: ", faults.substr(0, 1000));
  const auto options = Own(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  if (LLVMErrorRef error = LLVMRunPasses(module.get(), kPipeline, machine.get(), options.get())) {
    InternalError(Own(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
  }

  CompiledModule result;
  if (keep_text) {
    result.llvm_text = TakeMessage(LLVMPrintModuleToString(module.get()));
    // Generating code changes the module.
    const auto copy = Own(LLVMCloneModule(module.get()), LLVMDisposeModule);
    result.assembly = GenerateCode(machine.get(), copy.get(), LLVMAssemblyFile);
  }
  const bool is_ptx = absl::StartsWith(spec.triple, "nvptx");
  result.code =
      GenerateCode(machine.get(), module.get(), is_ptx ? LLVMAssemblyFile : LLVMObjectFile);
  return result;
}

std::vector<const LoopFunction*> WithCallees(std::span<const LoopFunction> entry_points) {
  std::vector<const LoopFunction*> functions;
  for (const LoopFunction& function : entry_points) functions.push_back(&function);
  std::set<std::string> callees;
  for (size_t i = 0; i < functions.size(); ++i) {
    Walk(functions[i]->body, [&](const Stmt& stmt) {
      if (stmt.callee && callees.insert(stmt.callee->name).second) {
        functions.push_back(stmt.callee.get());
      }
    });
  }
  return functions;
}

}  // namespace

void InitializeLlvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
  });
}

std::vector<std::string> CompileModules(const MachineSpec& spec,
                                        std::span<const LoopFunction> entry_points,
                                        const ModuleWriter& write, const DumpSink& dump) {
  const std::vector<const LoopFunction*> functions = WithCallees(entry_points);
  const size_t count =
      std::clamp<size_t>(functions.size() / kMinFunctionsPerModule, 1, kMaxModules);
  std::vector<std::vector<const LoopFunction*>> shares(count);
  for (size_t i = 0; i < functions.size(); ++i) shares[i % count].push_back(functions[i]);

  std::vector<CompiledModule> modules(count);
  ParallelFor(count, AvailableCores(), [&](size_t i) {
    modules[i] = CompileModule(spec, shares[i], write, dump != nullptr);
  });

  std::vector<std::string> code;
  for (CompiledModule& module : modules) {
    if (dump) {
      const std::string stem = absl::StrCat("kernels.", code.size());
      dump(stem + ".ll", module.llvm_text);
      dump(stem + ".s", module.assembly);
    }
    code.push_back(std::move(module.code));
  }
  return code;
}

std::string CompileSharedObject(const MachineSpec& spec, std::span<const LoopFunction> entry_points,
                                const ModuleWriter& write, const DumpSink& dump) {
  std::vector<std::string> inputs = CompileModules(spec, entry_points, write, dump);
  // An empty library of that name records the dependency, with no need for the target's own.
  const std::string nothing = CompileModule(spec, {}, write, /*keep_text=*/false).code;
  inputs.push_back(LinkSharedObject({nothing}, "libm.so.6"));
  return LinkSharedObject(inputs);
}

}  // namespace weft::codegen
