#include "codegen_cuda/emitters.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/error.h"
#include "codegen_cuda/block_program.h"
#include "codegen_cuda/intrinsics.h"
#include "codegen_llvm/compile.h"
#include "codegen_llvm/emitter.h"
#include "codegen_llvm/machine_spec.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Linker/Linker.h"
#include "llvm/TargetParser/Host.h"
#include "vm/cuda/kernel_abi.h"

// NVIDIA's math library, as LLVM bitcode.
asm(".pushsection .rodata\n.balign 16\nkLibdeviceBegin: .incbin \"" WEFT_LIBDEVICE
    "\"\nkLibdeviceEnd:\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const char kLibdeviceBegin[], kLibdeviceEnd[];

namespace weft::cuda {
namespace {

using codegen::MachineSpec;
using vm::cuda::Hook;
using vm::cuda::kFixedParameters;
using vm::cuda::kMaxDirectArguments;

constexpr int kFirstTensorCoreArchitecture = 80;
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
// Makes a comment of an instruction that only EnableEarlyLaunch may turn on.
constexpr char kEarlyLaunchMark[] = "// sm_90: ";

// The calling convention and the intrinsics, over the few operations that differ in the simulator.
class GpuEmitter : public codegen::Emitter {
 public:
  GpuEmitter(const MachineSpec& spec, llvm::Module& module, int architecture)
      : Emitter(spec, module), architecture_(architecture) {}

 protected:
  // Begins the function, and gives its parameters as integers.
  virtual Values BeginKernel(const LoopFunction& function, size_t parameters) = 0;
  virtual llvm::Value* SharedMemory() = 0;
  virtual llvm::Value* Query(Hook index) = 0;  // An i64.
  virtual void Barrier(Hook kind) = 0;
  virtual llvm::Value* ShuffleWord(llvm::Value* word, llvm::Value* lane) = 0;
  virtual Values MultiplyMatrices(Mma kind, const Values& registers) = 0;
  // These three only from sm_80. `mask` is an i1.
  virtual void StartCopy(llvm::Value* to, llvm::Value* from, int bytes, llvm::Value* mask) = 0;
  virtual void CommitCopies() = 0;
  virtual void AwaitCopies(int groups_left) = 0;
  virtual void BeforeAtomic(llvm::Value* pointer) {}
  virtual llvm::Value* Opaque(llvm::Value* word) { return word; }
  virtual llvm::Value* Pin(llvm::Value* index) { return index; }
  virtual void AwaitEarlierKernels() {}
  virtual void PrefetchLine(llvm::Value* pointer) {}

 private:
  void DefineEntryPoint(const LoopFunction& function) final {
    const size_t count = function.buffers.size() + function.scalars.size();
    const bool uses_table = count > kMaxDirectArguments;
    const Values parameters = BeginKernel(function, kFixedParameters + (uses_table ? 1 : count));
    const auto pointer = [&](llvm::Value* word) {
      return b_.CreateIntToPtr(word, GlobalPointer());
    };
    Values arguments(parameters.begin() + kFixedParameters, parameters.end());
    // Waiting any later would keep the whole table in registers.
    has_waited_ = uses_table;
    if (uses_table) {
      AwaitEarlierKernels();
      arguments = LoadWords(pointer(arguments[0]), count);
    }

    const bool has_scratch = llvm::any_of(
        function.body, [](const Stmt& stmt) { return stmt.space == MemorySpace::kScratch; });
    llvm::Value* block = Query(Hook::kBlockIndex);
    llvm::Value* scratch =
        b_.CreatePtrAdd(pointer(parameters[1]), b_.CreateMul(block, parameters[2]));
    EmitBody(function, arguments,
             {.first_task = block,
              .end_task = has_scratch ? parameters[0] : nullptr,
              .task_step = has_scratch ? Query(Hook::kGridSize) : nullptr,
              .scratch = scratch,
              .shared = SharedMemory(),
              .error = pointer(parameters[3])});
  }

  // Any value goes as 32-bit words.
  llvm::Value* Shuffle(llvm::Value* value, llvm::Value* lane) {
    llvm::Type* type = value->getType();
    if (auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type)) {
      llvm::Value* result = value;
      for (unsigned i = 0; i < vector->getNumElements(); ++i) {
        result =
            b_.CreateInsertElement(result, Shuffle(b_.CreateExtractElement(value, i), lane), i);
      }
      return result;
    }
    const unsigned bits = type->getScalarSizeInBits();
    if (bits == 64) {
      llvm::Type* words = llvm::FixedVectorType::get(b_.getInt32Ty(), 2);
      return b_.CreateBitCast(Shuffle(b_.CreateBitCast(value, words), lane), type);
    }
    llvm::Value* word = b_.CreateZExt(b_.CreateBitCast(value, b_.getIntNTy(bits)), b_.getInt32Ty());
    return b_.CreateBitCast(b_.CreateTrunc(ShuffleWord(word, lane), b_.getIntNTy(bits)), type);
  }

  void CopyNow(llvm::Value* to, llvm::Value* from, int bytes, llvm::Value* mask) {
    llvm::Type* type = llvm::FixedVectorType::get(b_.getInt32Ty(), bytes / 4);
    ObserveAccess(from, bytes, bytes, mask, /*is_store=*/false);
    llvm::Value* value = Branch(
        mask, [&] { return b_.CreateAlignedLoad(type, from, llvm::Align(bytes)); },
        [&] { return llvm::Constant::getNullValue(type); });
    ObserveAccess(to, bytes, bytes, b_.getTrue(), /*is_store=*/true);
    b_.CreateAlignedStore(value, to, llvm::Align(bytes));
  }

  Values EmitIntrinsic(const std::string& name, const Values& arguments,
                       const std::vector<llvm::Type*>& types) final {
    if (name == kThreadIndex) return {Query(Hook::kThreadIndex)};
    const bool is_recent = architecture_ >= kFirstTensorCoreArchitecture;
    const auto constant = [&](int i) {
      return static_cast<int>(llvm::cast<llvm::ConstantInt>(arguments[i])->getZExtValue());
    };
    if (name == kHasTensorCores) return {b_.getInt1(is_recent)};
    if (name == kMaxNumber) return {b_.CreateMaxNum(arguments[0], arguments[1])};
    if (name == kOpaque) return {Opaque(arguments[0])};
    if (name == kMma) {
      return MultiplyMatrices(static_cast<Mma>(constant(0)),
                              {arguments.begin() + 1, arguments.end()});
    }
    Values results;
    if (name == kShuffle) {
      for (size_t i = 0; i < types.size(); ++i)
        results.push_back(Shuffle(arguments[i], arguments.back()));
    } else if (name == kBlockBarrier || name == kWarpBarrier) {
      Barrier(name == kBlockBarrier ? Hook::kBlockBarrier : Hook::kWarpBarrier);
    } else if (name == kAtomicMax || name == kAtomicClear) {
      BeforeAtomic(arguments[0]);
      const bool is_max = name == kAtomicMax;
      b_.CreateAtomicRMW(is_max ? llvm::AtomicRMWInst::Max : llvm::AtomicRMWInst::Xchg,
                         arguments[0], is_max ? arguments[1] : b_.getInt64(0), llvm::Align(8),
                         llvm::AtomicOrdering::Monotonic);
    } else if (name == kPin) {
      for (llvm::Value* index : arguments) results.push_back(Pin(index));
    } else if (name == kStartCopy) {
      if (is_recent) {
        StartCopy(arguments[0], arguments[1], constant(2), arguments[3]);
      } else {
        CopyNow(arguments[0], arguments[1], constant(2), arguments[3]);
      }
    } else if (name == kCommitCopies) {
      if (is_recent) CommitCopies();
    } else if (name == kAwaitCopies) {
      if (is_recent) AwaitCopies(constant(0));
    } else if (name == kAwaitEarlierKernels) {
      if (!has_waited_) AwaitEarlierKernels();
    } else if (name == "prefetch") {
      PrefetchLine(arguments[0]);
    } else {
      return Emitter::EmitIntrinsic(name, arguments, types);
    }
    return results;
  }

  int architecture_;
  bool has_waited_ = false;  // In the current kernel.
};

class PtxEmitter final : public GpuEmitter {
 public:
  using GpuEmitter::GpuEmitter;

 private:
  // By name, since the header that numbers NVPTX's intrinsics is large.
  llvm::Value* CallIntrinsic(std::string_view name, llvm::Type* result,
                             const Values& arguments = {}) {
    std::vector<llvm::Type*> types;
    for (llvm::Value* argument : arguments) types.push_back(argument->getType());
    return b_.CreateCall(module_.getOrInsertFunction(absl::StrCat("llvm.nvvm.", name),
                                                     llvm::FunctionType::get(result, types, false)),
                         arguments);
  }

  llvm::Value* Assembly(const std::string& text, const char* constraints, llvm::Type* result,
                        const Values& arguments = {}) {
    std::vector<llvm::Type*> types;
    for (llvm::Value* argument : arguments) types.push_back(argument->getType());
    llvm::CallInst* call =
        b_.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(result, types, false), text,
                                           constraints, /*hasSideEffects=*/true),
                      arguments);
    call->setConvergent();
    return call;
  }

  Values BeginKernel(const LoopFunction& function, size_t parameters) override {
    llvm::Function* kernel =
        BeginFunction(function.name, std::vector<llvm::Type*>(parameters, b_.getInt64Ty()));
    kernel->setCallingConv(llvm::CallingConv::PTX_Kernel);
    kernel->addFnAttr("nvvm.maxntid", std::to_string(function.block_threads));
    // Otherwise ptxas may spill registers in order to fit more blocks.
    kernel->addFnAttr("nvvm.minctasm", "1");
    Values values;
    for (llvm::Argument& argument : kernel->args()) values.push_back(&argument);
    return values;
  }

  llvm::PointerType* GlobalPointer() override { return b_.getPtrTy(kGlobalSpace); }

  llvm::Value* SharedMemory() override {
    llvm::Type* type = llvm::ArrayType::get(b_.getInt8Ty(), 0);
    return module_.getOrInsertGlobal("shared", type, [&] {
      auto* shared = new llvm::GlobalVariable(
          module_, type, false, llvm::GlobalValue::ExternalLinkage, nullptr, "shared", nullptr,
          llvm::GlobalValue::NotThreadLocal, kSharedSpace);
      shared->setAlignment(llvm::Align(kVectorBytes));
      return shared;
    });
  }

  llvm::Value* Query(Hook index) override {
    const char* name = index == Hook::kThreadIndex  ? "tid"
                       : index == Hook::kBlockIndex ? "ctaid"
                                                    : "nctaid";
    return b_.CreateZExt(CallIntrinsic(absl::StrCat("read.ptx.sreg.", name, ".x"), b_.getInt32Ty()),
                         b_.getInt64Ty());
  }

  void Barrier(Hook kind) override {
    if (kind == Hook::kBlockBarrier) {
      CallIntrinsic("barrier.cta.sync.aligned.all", b_.getVoidTy(), {b_.getInt32(0)});
    } else {
      CallIntrinsic("bar.warp.sync", b_.getVoidTy(), {b_.getInt32(~0U)});
    }
  }

  llvm::Value* ShuffleWord(llvm::Value* word, llvm::Value* lane) override {
    return CallIntrinsic("shfl.sync.idx.i32", b_.getInt32Ty(),
                         {b_.getInt32(~0U), word, lane, b_.getInt32(kWarpSize - 1)});
  }

  Values MultiplyMatrices(Mma kind, const Values& registers) override {
    const char* type = kind == Mma::kF16M16N8K16    ? "f16"
                       : kind == Mma::kBF16M16N8K16 ? "bf16"
                                                    : "tf32";
    llvm::Type* sum = b_.getFloatTy();
    llvm::Value* sums = Assembly(
        absl::StrCat("mma.sync.aligned.m16n8k", kind == Mma::kTF32M16N8K8 ? 8 : 16, ".row.col.f32.",
                     type, ".", type,
                     ".f32 {$0,$1,$2,$3}, {$4,$5,$6,$7}, {$8,$9}, {$10,$11,$12,$13};"),
        "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f", llvm::StructType::get(sum, sum, sum, sum), registers);
    Values results;
    for (unsigned i = 0; i < 4; ++i) results.push_back(b_.CreateExtractValue(sums, i));
    return results;
  }

  // Only 16 bytes can go past the first-level cache.
  void StartCopy(llvm::Value* to, llvm::Value* from, int bytes, llvm::Value* mask) override {
    CallIntrinsic(absl::StrCat("cp.async.", bytes == kVectorBytes ? "cg" : "ca", ".shared.global.",
                               bytes, ".s"),
                  b_.getVoidTy(),
                  {to, from, b_.CreateSelect(mask, b_.getInt32(bytes), b_.getInt32(0))});
  }

  void CommitCopies() override { CallIntrinsic("cp.async.commit.group", b_.getVoidTy()); }

  void AwaitCopies(int groups_left) override {
    CallIntrinsic("cp.async.wait.group", b_.getVoidTy(), {b_.getInt32(groups_left)});
  }

  // Grids have one dimension.
  llvm::Value* Opaque(llvm::Value* word) override {
    return b_.CreateXor(word, CallIntrinsic("read.ptx.sreg.ctaid.y", b_.getInt32Ty()));
  }

  llvm::Value* Pin(llvm::Value* index) override {
    auto* widened = llvm::dyn_cast<llvm::SExtInst>(index);
    const bool is_narrow = widened != nullptr && widened->getSrcTy()->isIntegerTy(32);
    Assembly("", is_narrow ? "r" : "l", b_.getVoidTy(),
             {is_narrow ? widened->getOperand(0) : index});
    return index;
  }

  // Only one kernel is let in ahead, since those that wait hold registers. The loop runs once, and
  // keeps ptxas from moving earlier work to after the wait.
  void AwaitEarlierKernels() override {
    Assembly(absl::StrCat(
                 kEarlyLaunchMark,
                 "{ .reg .pred p; .reg .u32 y; mov.u32 y, %ctaid.y; setp.ne.u32 p, y, 0; "
                 "wait: griddepcontrol.wait; @p bra.uni wait; griddepcontrol.launch_dependents; }"),
             "~{memory}", b_.getVoidTy());
  }

  void PrefetchLine(llvm::Value* pointer) override {
    Assembly("prefetch.global.L2 [$0];", "l", b_.getVoidTy(), {pointer});
  }

  std::string MathSymbol(const std::string& name) const override { return "__nv_" + name; }
};

class SimulatorEmitter final : public GpuEmitter {
 public:
  using GpuEmitter::GpuEmitter;

  // Every module has a weak definition, and the linker keeps one.
  llvm::Constant* HookTable() {
    llvm::Type* type = llvm::ArrayType::get(b_.getPtrTy(), vm::cuda::kHookCount);
    return module_.getOrInsertGlobal(vm::cuda::kHookTableSymbol, type, [&] {
      return new llvm::GlobalVariable(module_, type, false, llvm::GlobalValue::WeakAnyLinkage,
                                      llvm::Constant::getNullValue(type),
                                      vm::cuda::kHookTableSymbol);
    });
  }

 private:
  llvm::Value* CallHook(Hook hook, Values arguments = {}) {
    llvm::Type* word = b_.getInt64Ty();
    for (llvm::Value*& x : arguments) {
      x = x->getType()->isPointerTy() ? b_.CreatePtrToInt(x, word) : b_.CreateZExt(x, word);
    }
    arguments.resize(4, b_.getInt64(0));
    llvm::Value* entry = b_.CreateConstGEP1_64(b_.getPtrTy(), HookTable(), static_cast<int>(hook));
    return b_.CreateCall(llvm::FunctionType::get(word, {word, word, word, word}, false),
                         b_.CreateLoad(b_.getPtrTy(), entry), arguments);
  }

  Values BeginKernel(const LoopFunction& function, size_t parameters) override {
    return LoadWords(BeginFunction(function.name, {b_.getPtrTy()})->getArg(0), parameters);
  }

  llvm::Value* SharedMemory() override {
    return b_.CreateIntToPtr(CallHook(Hook::kSharedMemory), b_.getPtrTy());
  }

  llvm::Value* Query(Hook index) override { return CallHook(index); }
  void Barrier(Hook kind) override { CallHook(kind); }

  llvm::Value* ShuffleWord(llvm::Value* word, llvm::Value* lane) override {
    return b_.CreateTrunc(CallHook(Hook::kShuffle, {word, lane}), b_.getInt32Ty());
  }

  Values MultiplyMatrices(Mma kind, const Values& registers) override {
    llvm::Value* memory = StackSlot(llvm::ArrayType::get(b_.getInt32Ty(), registers.size()));
    const auto at = [&](size_t i) { return b_.CreateConstGEP1_64(b_.getInt32Ty(), memory, i); };
    for (size_t i = 0; i < registers.size(); ++i) b_.CreateStore(registers[i], at(i));
    CallHook(Hook::kMma, {b_.getInt64(static_cast<int>(kind)), at(0), at(4), at(6)});
    Values results;
    for (size_t i = 6; i < registers.size(); ++i)
      results.push_back(b_.CreateLoad(b_.getFloatTy(), at(i)));
    return results;
  }

  void StartCopy(llvm::Value* to, llvm::Value* from, int bytes, llvm::Value* mask) override {
    CallHook(Hook::kStartCopy, {to, from, b_.getInt64(bytes), mask});
  }

  void CommitCopies() override { CallHook(Hook::kCommitCopies); }

  void AwaitCopies(int groups_left) override {
    CallHook(Hook::kAwaitCopies, {b_.getInt64(groups_left)});
  }

  void BeforeAtomic(llvm::Value* pointer) override {
    CallHook(Hook::kAtomic, {pointer, b_.getInt64(8), b_.getInt64(8)});
  }

  void ObserveAccess(llvm::Value* pointer, int bytes, int alignment, llvm::Value* active,
                     bool is_store) override {
    Branch(active, [&] {
      CallHook(is_store ? Hook::kWrite : Hook::kRead,
               {pointer, b_.getInt64(bytes), b_.getInt64(alignment)});
      return nullptr;
    });
  }
};

// Adds the library functions that the module calls. All its own definitions but the kernels get
// names that no other module has, so that the modules' PTX can simply be joined.
void LinkLibdevice(llvm::Module& module, const std::string& suffix) {
  const bool calls_library = llvm::any_of(
      module, [](const llvm::Function& f) { return f.getName().starts_with("__nv_"); });
  if (calls_library) {
    const llvm::StringRef bitcode(kLibdeviceBegin, kLibdeviceEnd - kLibdeviceBegin);
    std::unique_ptr<llvm::Module> library = llvm::cantFail(llvm::getLazyBitcodeModule(
        llvm::MemoryBufferRef(bitcode, "libdevice"), module.getContext()));
    library->setTargetTriple(module.getTargetTriple());
    library->setDataLayout(module.getDataLayout());
    if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded)) {
      InternalError("cannot link libdevice");
    }
  }
  for (llvm::GlobalObject& object : module.global_objects()) {
    auto* function = llvm::dyn_cast<llvm::Function>(&object);
    if (function != nullptr && (function->isDeclaration() ||
                                function->getCallingConv() == llvm::CallingConv::PTX_Kernel)) {
      continue;
    }
    if (!object.isDeclaration()) object.setLinkage(llvm::GlobalValue::InternalLinkage);
    object.setName(object.getName().str() + "_" + suffix);
  }
}

}  // namespace

std::string CompileToPtx(int architecture, std::span<const LoopFunction> entry_points,
                         const DumpSink& dump) {
  const MachineSpec spec{.triple = "nvptx64-nvidia-cuda",
                         .cpu = absl::StrCat("sm_", architecture),
                         .features = "+ptx80",
                         .has_fma = true,
                         .has_f16_conversions = true,
                         .has_nan_propagating_max = architecture >= 80,
                         .is_gpu = true,
                         .buffer_alignment = kVectorBytes};
  const auto write = [&](llvm::Module& module, std::span<const LoopFunction* const> functions) {
    PtxEmitter emitter(spec, module, architecture);
    for (const LoopFunction* function : functions) emitter.Define(*function);
    if (!functions.empty()) LinkLibdevice(module, functions[0]->name);
  };
  constexpr std::string_view kHeaderEnd = ".address_size 64\n";
  std::string ptx;
  for (const std::string& part : codegen::CompileModules(spec, entry_points, write, dump)) {
    ptx.append(part, ptx.empty() ? 0 : part.find(kHeaderEnd) + kHeaderEnd.size());
  }
  return ptx;
}

std::string EnableEarlyLaunch(const std::string& ptx) {
  return absl::StrReplaceAll(ptx, {{".target sm_80", ".target sm_90"}, {kEarlyLaunchMark, ""}});
}

std::string CompileForSimulator(int architecture, std::span<const LoopFunction> entry_points,
                                const DumpSink& dump) {
  const MachineSpec spec{.triple = llvm::sys::getProcessTriple(),
                         .is_gpu = true,
                         .observes_accesses = true,
                         .buffer_alignment = kVectorBytes};
  const auto write = [&](llvm::Module& module, std::span<const LoopFunction* const> functions) {
    SimulatorEmitter emitter(spec, module, architecture);
    emitter.HookTable();
    for (const LoopFunction* function : functions) emitter.Define(*function);
  };
  return codegen::CompileSharedObject(spec, entry_points, write, dump);
}

}  // namespace weft::cuda
