#ifndef WEFT_CODEGEN_LLVM_EMITTER_H_
#define WEFT_CODEGEN_LLVM_EMITTER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "codegen_llvm/machine_spec.h"
#include "ir/expr.h"
#include "ir/stmt.h"
#include "ir/value.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace weft::codegen {

// Writes loop-level functions into one LLVM module. A target derives from it to supply its calling
// convention and its intrinsics. This header is slow to compile: only such hooks should include it.
//
// In LLVM IR a bool is an i1 (a byte in memory), an integer narrower than a byte is an i8, and a
// float narrower than f32 is an integer that holds its bits.
class Emitter {
 public:
  Emitter(const MachineSpec& spec, llvm::Module& module);
  virtual ~Emitter() = default;

  void Define(const LoopFunction& function);

 protected:
  using Values = std::vector<llvm::Value*>;

  // What a launch gives an entry point besides its arguments. A target may leave any of them null.
  struct LaunchState {
    // This thread runs the tasks first_task, first_task + task_step... below end_task. With
    // no end_task, it runs only the first.
    llvm::Value* first_task = nullptr;
    llvm::Value* end_task = nullptr;
    llvm::Value* task_step = nullptr;
    llvm::Value* scratch = nullptr;
    llvm::Value* shared = nullptr;
    llvm::Value* error = nullptr;
  };

  // Defines the exported function, which must call EmitBody.
  virtual void DefineEntryPoint(const LoopFunction& function) = 0;
  // For a kIntrinsic expression or statement. The result has one value for each of `types`.
  virtual Values EmitIntrinsic(const std::string& name, const Values& arguments,
                               const std::vector<llvm::Type*>& types);
  // The symbol of a function of C's math library.
  virtual std::string MathSymbol(const std::string& name) const { return name; }
  // Of the buffers that a launch is given.
  virtual llvm::PointerType* GlobalPointer() { return b_.getPtrTy(); }
  // Precedes each contiguous access, whether or not the i1 `active` lets it happen.
  virtual void ObserveAccess(llvm::Value* pointer, int bytes, int alignment, llvm::Value* active,
                             bool is_store) {}

  // Creates a function with the target's attributes, and moves the builder into it.
  llvm::Function* BeginFunction(const std::string& name,
                                const std::vector<llvm::Type*>& parameters);
  // `arguments` are the buffers' addresses, then the scalars, all as 64-bit integers.
  void EmitBody(const LoopFunction& function, Values arguments, LaunchState launch);
  Values LoadWords(llvm::Value* array, size_t count);  // Of 64 bits.
  // Returns the value of the arm that ran, if the arms give one.
  llvm::Value* Branch(llvm::Value* condition, llvm::function_ref<llvm::Value*()> if_true,
                      llvm::function_ref<llvm::Value*()> if_false = nullptr, bool unlikely = false);
  llvm::AllocaInst* StackSlot(llvm::Type* type);

  const MachineSpec& spec_;
  llvm::Module& module_;
  llvm::IRBuilder<> b_;

 private:
  // A load or store, with its operands evaluated.
  struct Access {
    Value buffer;
    int lanes = 1;
    llvm::Value* pointer = nullptr;  // Of the first lane, or the base of `offsets`.
    // One of these three says where the lanes lie, in elements.
    std::optional<int64_t> stride;
    llvm::Value* runtime_stride = nullptr;
    llvm::Value* offsets = nullptr;
    bool is_often_contiguous = false;  // Of `offsets`.
    int alignment = 1;
    llvm::Value* scalar_mask = nullptr;  // Null if true, as is the next.
    llvm::Value* vector_mask = nullptr;
  };

  // statements.cc
  llvm::Function* Declare(const std::string& name, const std::vector<llvm::Type*>& parameters);
  llvm::Function* DeclareCallee(const LoopFunction& function);
  void DefineBody(const LoopFunction& function, llvm::Function* definition);
  void Emit(const Block& block);
  void Emit(const Stmt& stmt);
  void EmitLoop(const Stmt& loop, llvm::Value* begin, llvm::Value* end, llvm::Value* step);
  void EmitWhile(const Stmt& loop);
  void EmitAllocate(const Stmt& allocation);
  Values EmitArguments(const Stmt& call);
  void SetVariables(const std::vector<Expr>& variables, const Values& values);
  llvm::BasicBlock* NewBlock(const char* name);

  // expressions.cc
  llvm::Type* TypeOf(DType type, int lanes = 1);
  llvm::Value* Broadcast(llvm::Value* value, int lanes);
  llvm::Value* Emit(const Expr& x);
  llvm::Value* Emit(const Expr& x, int lanes) { return Broadcast(Emit(x), lanes); }
  std::vector<Expr> EmitInTurns(std::vector<Expr> roots);
  llvm::Value* EmitNode(const Expr& x);
  llvm::Value* EmitVariable(const Expr& x);
  llvm::Value* EmitCheck(const Expr& check);
  llvm::Value* EmitComparison(const Expr& x);
  llvm::Value* EmitInteger(const Expr& x, llvm::Value* left, llvm::Value* right);
  llvm::Value* EmitFloat(const Expr& x, const Values& operands);
  llvm::Value* EmitFloatMinMax(bool is_max, llvm::Value* left, llvm::Value* right);
  llvm::Value* CallMathLibrary(const Expr& x, const Values& operands);
  llvm::Value* Convert(llvm::Value* value, DType from, DType to, int lanes);
  llvm::Value* FloatToInteger(llvm::Value* value, DType to, int lanes);
  llvm::Value* AnyLane(llvm::Value* mask);
  // An expression that stands for `value` until the end of the statement.
  Expr Wrap(llvm::Value* value, DType type, int lanes);

  // indices.cc
  bool PrefersI32(const Expr& x) const;
  llvm::Value* EmitIndex(const Expr& x, bool as_i32);
  llvm::Value* EmitI32(const Expr& x);  // The low bits of an index.
  llvm::Value* EmitFloorDivision(const Expr& x, llvm::Value* dividend, llvm::Value* divisor);
  llvm::Value* CompareIndices(llvm::CmpInst::Predicate predicate, const Expr& left,
                              const Expr& right);
  llvm::Value* BaseOf(const Value& buffer);
  llvm::Value* PointerTo(const Value& buffer, const Expr& offset);
  Access Locate(const Value& buffer, const Expr& offset, const Expr& mask, int lanes);

  // memory.cc
  llvm::Type* MemoryType(DType type, int lanes = 1);
  llvm::Value* EmitLoad(const Expr& load);
  void EmitStores(const std::vector<Store>& stores);
  llvm::Value* Load(const Access& access);
  llvm::Value* LoadContiguous(const Access& access);
  void StoreTo(const Access& access, llvm::Value* value);
  Access Reversed(Access access);
  bool GoesByLane(const Access& access) const;
  llvm::Value* LaneOffsets(const Access& access);
  llvm::Value* LanePointers(const Access& access);
  llvm::Value* LaneMask(const Access& access);
  std::vector<Access> EachLane(const Access& access);
  void Observe(const Access& access, bool is_store);

  // Of the function being emitted.
  const LoopFunction* function_ = nullptr;
  LaunchState launch_;
  absl::flat_hash_map<Value, llvm::Value*> buffers_;
  absl::flat_hash_map<Expr, llvm::AllocaInst*> variables_;
  // Of the statement being emitted, whose expressions form a DAG.
  absl::flat_hash_map<Expr, llvm::Value*> memo_;
  absl::flat_hash_map<Expr, llvm::Value*> i32_memo_;
};

}  // namespace weft::codegen

#endif  // WEFT_CODEGEN_LLVM_EMITTER_H_
