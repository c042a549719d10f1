// The emitter's functions, control flow and variables.

#include <array>

#include "base/error.h"
#include "base/tensor.h"
#include "codegen_llvm/emitter.h"
#include "llvm/IR/MDBuilder.h"

namespace weft::codegen {

Emitter::Emitter(const MachineSpec& spec, llvm::Module& module)
    : spec_(spec), module_(module), b_(module.getContext()) {
  llvm::FastMathFlags flags;
  flags.setAllowContract();
  b_.setFastMathFlags(flags);
}

void Emitter::Define(const LoopFunction& function) {
  if (function.is_entry_point) return DefineEntryPoint(function);
  launch_ = {};
  DefineBody(function, DeclareCallee(function));
}

llvm::Function* Emitter::Declare(const std::string& name,
                                 const std::vector<llvm::Type*>& parameters) {
  auto* function =
      llvm::Function::Create(llvm::FunctionType::get(b_.getVoidTy(), parameters, false),
                             llvm::Function::ExternalLinkage, name, module_);
  function->setDoesNotThrow();
  if (!spec_.tune_cpu.empty()) function->addFnAttr("tune-cpu", spec_.tune_cpu);
  // Schedules choose the width. Some processors' tuning would otherwise split it.
  function->addFnAttr("prefer-vector-width", "512");
  function->addFnAttr("min-legal-vector-width", "512");
  return function;
}

llvm::Function* Emitter::BeginFunction(const std::string& name,
                                       const std::vector<llvm::Type*>& parameters) {
  if (module_.getFunction(name) != nullptr) InternalError("two functions are named ", name);
  llvm::Function* function = Declare(name, parameters);
  b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "entry", function));
  return function;
}

llvm::Function* Emitter::DeclareCallee(const LoopFunction& function) {
  if (llvm::Function* declared = module_.getFunction(function.name)) return declared;
  std::vector<llvm::Type*> parameters(function.buffers.size(), b_.getPtrTy());
  parameters.insert(parameters.end(), function.scalars.size(), b_.getInt64Ty());
  llvm::Function* callee = Declare(function.name, parameters);
  callee->addFnAttr(llvm::Attribute::NoInline);
  callee->setVisibility(llvm::Function::HiddenVisibility);
  for (size_t i = 0; i < function.buffers.size(); ++i) {
    callee->addParamAttr(i, llvm::Attribute::NoAlias);
  }
  return callee;
}

// The body is a function of its own, to be inlined, because only parameters can be noalias.
void Emitter::EmitBody(const LoopFunction& function, Values arguments, LaunchState launch) {
  for (size_t i = 0; i < function.buffers.size(); ++i) {
    arguments[i] = b_.CreateIntToPtr(arguments[i], GlobalPointer());
  }
  launch_ = launch;
  std::vector<llvm::Value**> members;
  for (llvm::Value** member : {&launch_.first_task, &launch_.end_task, &launch_.task_step,
                               &launch_.scratch, &launch_.shared, &launch_.error}) {
    if (*member == nullptr) continue;
    members.push_back(member);
    arguments.push_back(*member);
  }
  std::vector<llvm::Type*> parameters;
  for (llvm::Value* argument : arguments) parameters.push_back(argument->getType());
  llvm::Function* body = Declare(function.name + ".body", parameters);
  body->setLinkage(llvm::Function::InternalLinkage);
  body->addFnAttr(llvm::Attribute::AlwaysInline);
  b_.CreateCall(body, arguments);
  b_.CreateRetVoid();

  const size_t first_member = arguments.size() - members.size();
  for (size_t i = 0; i < members.size(); ++i) *members[i] = body->getArg(first_member + i);
  // On a GPU, memory changes at barriers and until earlier kernels end, which noalias would deny.
  for (size_t i = 0; i < function.buffers.size() && !spec_.is_gpu; ++i) {
    body->addParamAttr(i, llvm::Attribute::NoAlias);
  }
  DefineBody(function, body);
}

Emitter::Values Emitter::LoadWords(llvm::Value* array, size_t count) {
  Values words;
  for (size_t i = 0; i < count; ++i) {
    words.push_back(
        b_.CreateLoad(b_.getInt64Ty(), b_.CreateConstGEP1_64(b_.getInt64Ty(), array, i)));
  }
  return words;
}

void Emitter::DefineBody(const LoopFunction& function, llvm::Function* definition) {
  function_ = &function;
  buffers_.clear();
  variables_.clear();
  b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "entry", definition));
  llvm::Argument* argument = definition->arg_begin();
  for (const Value& buffer : function.buffers) buffers_[buffer] = argument++;
  for (const Expr& scalar : function.scalars) SetVariables({scalar}, {argument++});
  Emit(function.body);
  b_.CreateRetVoid();
}

llvm::BasicBlock* Emitter::NewBlock(const char* name) {
  return llvm::BasicBlock::Create(b_.getContext(), name, b_.GetInsertBlock()->getParent());
}

llvm::AllocaInst* Emitter::StackSlot(llvm::Type* type) {
  llvm::BasicBlock& entry = b_.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

llvm::Value* Emitter::Branch(llvm::Value* condition, llvm::function_ref<llvm::Value*()> if_true,
                             llvm::function_ref<llvm::Value*()> if_false, bool unlikely) {
  std::array<llvm::BasicBlock*, 2> blocks = {NewBlock("then"), NewBlock("else")};
  llvm::BasicBlock* join = NewBlock("join");
  b_.CreateCondBr(
      condition, blocks[0], blocks[1],
      unlikely ? llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights() : nullptr);
  std::array<llvm::Value*, 2> results = {};
  for (int arm = 0; arm < 2; ++arm) {
    b_.SetInsertPoint(blocks[arm]);
    if (const auto emit = arm == 0 ? if_true : if_false) results[arm] = emit();
    blocks[arm] = b_.GetInsertBlock();
    b_.CreateBr(join);
  }
  b_.SetInsertPoint(join);
  if (results[0] == nullptr) return nullptr;
  llvm::PHINode* result = b_.CreatePHI(results[0]->getType(), 2);
  for (int arm = 0; arm < 2; ++arm) result->addIncoming(results[arm], blocks[arm]);
  return result;
}

void Emitter::SetVariables(const std::vector<Expr>& variables, const Values& values) {
  for (size_t i = 0; i < variables.size(); ++i) {
    const Expr& variable = variables[i];
    llvm::AllocaInst*& slot = variables_[variable];
    if (slot == nullptr) slot = StackSlot(TypeOf(variable.type(), variable.lanes()));
    llvm::Value* value = Broadcast(values[i], variable.lanes());
    if (value->getType() != slot->getAllocatedType()) {
      InternalError("the value assigned to ", variable, " has another type or number of lanes");
    }
    b_.CreateStore(value, slot);
  }
}

void Emitter::EmitLoop(const Stmt& loop, llvm::Value* begin, llvm::Value* end, llvm::Value* step) {
  llvm::BasicBlock* before = b_.GetInsertBlock();
  llvm::BasicBlock* body = NewBlock("loop");
  llvm::BasicBlock* after = NewBlock("done");
  b_.CreateCondBr(b_.CreateICmpSLT(begin, end), body, after);
  b_.SetInsertPoint(body);
  llvm::PHINode* counter = b_.CreatePHI(begin->getType(), 2);
  SetVariables(loop.vars, {b_.CreateZExt(counter, b_.getInt64Ty())});
  Emit(loop.body);
  llvm::Value* next = b_.CreateAdd(counter, step, "", /*HasNUW=*/true, /*HasNSW=*/true);
  counter->addIncoming(begin, before);
  counter->addIncoming(next, b_.GetInsertBlock());
  llvm::Instruction* latch = b_.CreateCondBr(b_.CreateICmpSLT(next, end), body, after);
  const auto is_collective = [&] {
    bool found = false;
    Walk(loop.body, [&](const Stmt& stmt) { found |= stmt.kind == Stmt::Kind::kIntrinsic; });
    return found;
  };
  if (spec_.is_gpu && is_collective()) {
    // Such a loop already fills the registers, but ptxas would unroll it all the same.
    llvm::LLVMContext& context = b_.getContext();
    llvm::MDNode* hints = llvm::MDNode::getDistinct(
        context, {nullptr, llvm::MDNode::get(
                               context, llvm::MDString::get(context, "llvm.loop.unroll.disable"))});
    hints->replaceOperandWith(0, hints);
    latch->setMetadata(llvm::LLVMContext::MD_loop, hints);
  }
  b_.SetInsertPoint(after);
}

void Emitter::EmitWhile(const Stmt& loop) {
  llvm::BasicBlock* test = NewBlock("while");
  llvm::BasicBlock* body = NewBlock("loop");
  llvm::BasicBlock* after = NewBlock("done");
  b_.CreateBr(test);
  b_.SetInsertPoint(test);
  b_.CreateCondBr(Emit(loop.exprs[0]), body, after);
  b_.SetInsertPoint(body);
  Emit(loop.body);
  b_.CreateBr(test);
  b_.SetInsertPoint(after);
}

void Emitter::EmitAllocate(const Stmt& allocation) {
  const auto& [buffer, offset] = allocation.addresses[0];
  if (allocation.space == MemorySpace::kStack) {
    const std::optional<int64_t> size = buffer.size().AsInt();
    if (!size) InternalError("a buffer on the stack has the size ", buffer.size());
    llvm::AllocaInst* slot = StackSlot(llvm::ArrayType::get(MemoryType(buffer.dtype()), *size));
    slot->setAlignment(llvm::Align(kTensorAlignment));
    buffers_[buffer] = slot;
    return;
  }
  llvm::Value* base = allocation.space == MemorySpace::kScratch ? launch_.scratch : launch_.shared;
  if (base == nullptr) InternalError(function_->name, " allocates memory that it is not given");
  buffers_[buffer] = b_.CreatePtrAdd(base, Emit(offset));
}

Emitter::Values Emitter::EmitArguments(const Stmt& call) {
  Values arguments;
  for (const auto& [buffer, offset] : call.addresses) {
    arguments.push_back(PointerTo(buffer, offset));
  }
  for (const Expr& x : call.exprs) arguments.push_back(Emit(x));
  return arguments;
}

Emitter::Values Emitter::EmitIntrinsic(const std::string& name, const Values& arguments,
                                       const std::vector<llvm::Type*>& /*types*/) {
  if (name != "prefetch") InternalError("this target has no intrinsic ", name);
  // A read of data, into the second-level cache.
  b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {arguments[0]->getType()},
                     {arguments[0], b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
  return {};
}

void Emitter::Emit(const Block& block) {
  for (const Stmt& stmt : block) Emit(stmt);
}

void Emitter::Emit(const Stmt& stmt) {
  memo_.clear();
  i32_memo_.clear();
  switch (stmt.kind) {
    case Stmt::Kind::kFor: {
      llvm::Value* end = PrefersI32(stmt.exprs[0]) ? EmitI32(stmt.exprs[0]) : Emit(stmt.exprs[0]);
      return EmitLoop(stmt, llvm::ConstantInt::get(end->getType(), 0), end,
                      llvm::ConstantInt::get(end->getType(), 1));
    }
    case Stmt::Kind::kParallel:
      if (launch_.first_task == nullptr) InternalError(function_->name, " has no tasks");
      if (launch_.end_task == nullptr) {
        SetVariables(stmt.vars, {launch_.first_task});
        return Emit(stmt.body);
      }
      return EmitLoop(stmt, launch_.first_task, launch_.end_task,
                      launch_.task_step != nullptr ? launch_.task_step : b_.getInt64(1));
    case Stmt::Kind::kWhile:
      return EmitWhile(stmt);
    case Stmt::Kind::kIf: {
      const auto arm = [this](const Block& block) {
        return [this, &block] {
          Emit(block);
          return nullptr;
        };
      };
      llvm::Value* condition = Emit(stmt.exprs[0]);
      // Code for another architecture may not even be valid for this one.
      if (stmt.exprs[0].is(ExprKind::kIntrinsic) && llvm::isa<llvm::Constant>(condition)) {
        return Emit(condition == b_.getTrue() ? stmt.body : stmt.otherwise);
      }
      Branch(condition, arm(stmt.body), arm(stmt.otherwise));
      return;
    }
    case Stmt::Kind::kAssign:
      return SetVariables(stmt.vars, EmitArguments(stmt));
    case Stmt::Kind::kStore:
      return EmitStores(stmt.stores);
    case Stmt::Kind::kAllocate:
      return EmitAllocate(stmt);
    case Stmt::Kind::kCall:
      b_.CreateCall(DeclareCallee(*stmt.callee), EmitArguments(stmt));
      return;
    case Stmt::Kind::kIntrinsic: {
      std::vector<llvm::Type*> types;
      for (const Expr& result : stmt.vars) types.push_back(TypeOf(result.type(), result.lanes()));
      return SetVariables(stmt.vars, EmitIntrinsic(stmt.name, EmitArguments(stmt), types));
    }
  }
}

}  // namespace weft::codegen
