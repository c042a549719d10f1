#include "compiler/assembler.h"

#include <bit>
#include <iterator>
#include <limits>
#include <utility>

#include "base/error.h"
#include "vm/format.h"

namespace weft {
namespace {

constexpr int kSegmentArena = 0;
// LLVM takes more than linear time in the length of a function.
constexpr int kMostSizesPerFunction = 256;

Expr AsRegisterBits(const Expr& x) {
  return IsFloat(x.type()) ? Bitcast(DType::kI64, Cast(DType::kF64, x)) : Cast(DType::kI64, x);
}

}  // namespace

Assembler::Assembler(ProgramBuilder& builder, vm::proto::Function& function)
    : builder_(builder),
      function_(function),
      register_file_(Type{.dtype = DType::kI64, .shape = {std::numeric_limits<int>::max()}},
                     "registers") {
  function_.mutable_registers()->resize(vm::kWorkersRegister + 1);
  Remember(Collect(WorkerCount(), ExprKind::kSymbol)[0], vm::kWorkersRegister);
}

vm::proto::Instruction& Assembler::Append() {
  return *body_.emplace_back(std::make_unique<vm::proto::Instruction>());
}

void Assembler::Require(const Expr& condition, const std::string& message,
                        const std::vector<Expr>& arguments, bool is_assumption) {
  if (Proves(condition)) return;
  vm::proto::Require& require = requirements_.emplace_back();
  require.set_condition_register(RegisterOf(condition));
  require.set_message(message);
  for (const Expr& argument : arguments) require.add_argument_registers(RegisterOf(argument));
  require.set_is_assumption(is_assumption);
}

int Assembler::EndSegment() {
  vm::proto::Reserve reserve;
  reserve.set_arena(kSegmentArena);
  for (int slot = 0; slot < std::ssize(slot_registers_); ++slot) {
    reserve.add_size_registers(RegisterOf(slots_.SizeOf(slot)));
    reserve.add_address_registers(slot_registers_[slot]);
  }
  FlushSizes();
  if (!slot_registers_.empty()) *function_.add_instructions()->mutable_reserve() = reserve;
  for (auto& instruction : body_) {
    function_.mutable_instructions()->AddAllocated(instruction.release());
  }
  body_.clear();
  slots_ = SlotPlanner();
  slot_registers_.clear();
  return function_.instructions_size();
}

int Assembler::NewCell() {
  function_.set_cell_count(function_.cell_count() + 1);
  return function_.cell_count() - 1;
}

int Assembler::NewRegister(int64_t initial) {
  function_.add_registers(initial);
  return function_.registers_size() - 1;
}

int Assembler::RegisterOf(const Expr& x) {
  if (x.is(ExprKind::kConstant)) {
    const Scalar scalar = x.constant();
    const int64_t bits =
        IsFloat(x.type()) ? std::bit_cast<int64_t>(scalar.as_double()) : scalar.as_int();
    const auto [entry, is_new] = constant_registers_.try_emplace(bits);
    if (is_new) entry->second = NewRegister(bits);
    return entry->second;
  }
  if (const auto known = registers_.find(x); known != registers_.end()) return known->second;
  if (x.is(ExprKind::kSymbol)) InternalError("nothing binds the symbol ", x);
  const int index = NewRegister();
  sizes_.push_back(Write(register_file_, {index}, AsRegisterBits(x)));
  Remember(x, index);
  return index;
}

int Assembler::WeightRegister(const Value& constant) {
  const auto [entry, is_new] = weight_registers_.try_emplace(builder_.AddWeight(constant));
  if (is_new) {
    entry->second = NewRegister(entry->first);
    function_.add_weight_registers(entry->second);
  }
  return entry->second;
}

int Assembler::Bind(const Expr& symbol) {
  const int index = NewRegister();
  Remember(symbol, index);
  return index;
}

void Assembler::Define(const std::vector<Expr>& symbols, const std::vector<Expr>& values) {
  for (size_t i = 0; i < symbols.size(); ++i) Remember(symbols[i], RegisterOf(values[i]));
  FlushSizes();
}

void Assembler::InScope(const std::function<void()>& emit) {
  const size_t count = remembered_.size();
  emit();
  for (; remembered_.size() > count; remembered_.pop_back()) registers_.erase(remembered_.back());
}

Assembler::Slot Assembler::Acquire(const Expr& bytes, Storage storage) {
  if (storage == Storage::kSegmentArena) {
    const int index = slots_.Acquire(bytes);
    if (index == std::ssize(slot_registers_)) slot_registers_.push_back(NewRegister());
    return {index, slot_registers_[index], storage};
  }
  const Slot slot = {own_arenas_.Acquire(bytes), NewRegister(), storage};
  vm::proto::Reserve& reserve = *Append().mutable_reserve();
  reserve.set_arena(kSegmentArena + 1 + slot.index);
  reserve.add_size_registers(RegisterOf(bytes));
  reserve.add_address_registers(slot.address_register);
  return slot;
}

void Assembler::Release(const Slot& slot) {
  (slot.storage == Storage::kSegmentArena ? slots_ : own_arenas_).Release(slot.index);
}

void Assembler::Remember(const Expr& x, int index) {
  if (!registers_.try_emplace(x, index).second) InternalError("the symbol ", x, " is bound twice");
  remembered_.push_back(x);
}

void Assembler::ComputeSizes(Block sizes) {
  LoopFunction code = MakeEntryPoint(std::move(sizes));
  vm::proto::Compute& compute = *function_.add_instructions()->mutable_compute();
  for (const Value& buffer : code.buffers) {
    if (buffer == register_file_) {
      compute.add_argument_registers(vm::kRegisterFileRegister);
      continue;
    }
    if (buffer.constant() == nullptr) InternalError("a size reads ", buffer.type().ToString());
    function_.add_constant_registers(NewRegister(builder_.AddHostConstant(buffer)));
    compute.add_argument_registers(function_.registers_size() - 1);
  }
  for (const Expr& symbol : code.scalars) compute.add_argument_registers(RegisterOf(symbol));
  compute.set_check_site(builder_.AddCheckSite(code, {}));
  compute.set_function(builder_.AddSizeFunction(std::move(code)));
}

void Assembler::FlushSizes() {
  // No size reads another's register, so they may be cut anywhere.
  for (auto first = sizes_.begin(); first != sizes_.end();) {
    const auto end = std::ranges::next(first, kMostSizesPerFunction, sizes_.end());
    ComputeSizes({std::exchange(first, end), end});
  }
  sizes_.clear();
  for (vm::proto::Require& require : requirements_) {
    *function_.add_instructions()->mutable_require() = std::move(require);
  }
  requirements_.clear();
}

}  // namespace weft
