#include "ir/interpreter/run_kernel.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "base/error.h"
#include "base/message.h"
#include "ir/lowering.h"
#include "ir/stmt.h"
#include "ir/traverse.h"

// A kernel becomes statements, and their expressions become tapes: flat lists of instructions
// over numbered slots. What depends only on symbols is computed while the tape is made.

namespace weft {
namespace {

using Slots = absl::InlinedVector<int, 6>;

struct Instruction {
  Expr expr;
  ExprKind kind;
  DType type;
  int result;
  Slots operands;
  int buffer = 0;
};

struct Tape {
  std::vector<Instruction> instructions;
  Slots results;
};

// A statement. The results of a store's tape are, for each buffer: the value, mask and indices.
struct Step {
  Stmt::Kind kind;
  Tape tape;
  Slots targets;  // The slots that it sets, or the buffers that it writes.
  Slots index_counts;
  std::vector<Step> body;
  std::vector<Step> otherwise;
};

// All ones is a NaN in most float types, so that reading what was never written shows.
void Poison(const Tensor& tensor) { std::memset(tensor.data(), 0xff, tensor.byte_size()); }

Block Allocations(const std::vector<Value>& buffers) {
  Block block;
  for (const Value& buffer : buffers) block.push_back(Allocate(buffer, MemorySpace::kScratch));
  return block;
}

Stmt AssignMembers(const Stage& stage, Expr Accumulator::* target, Expr Accumulator::* source) {
  std::vector<Expr> targets;
  std::vector<Expr> sources;
  for (const Accumulator& member : stage.accumulators) {
    targets.push_back(member.*target);
    sources.push_back(member.*source);
  }
  return AssignAll(std::move(targets), std::move(sources));
}

// The definition of the primitives: what each does at one point of its axes.
Block AtOnePoint(const Stage& stage) {
  if (stage.primitive == Primitive::kSerial) {
    Block block = Allocations(stage.temporaries);
    Append(block, stage.body);
    return block;
  }
  const Stmt stores = WriteAll(stage.stores);
  if (stage.primitive == Primitive::kMap || stage.primitive == Primitive::kScatter) {
    return Nest(stage.inner_axes, {stores});
  }
  const bool is_scan = stage.primitive == Primitive::kScan;
  Block step = {AssignMembers(stage, &Accumulator::incoming, &Accumulator::element),
                AssignMembers(stage, &Accumulator::state, &Accumulator::combine)};
  if (is_scan) step.push_back(stores);
  Block block = {AssignMembers(stage, &Accumulator::state, &Accumulator::identity)};
  Append(block, Nest(stage.inner_axes, std::move(step)));
  if (!is_scan) block.push_back(stores);
  return block;
}

class Machine {
 public:
  explicit Machine(const SymbolValues& symbols) : symbols_(symbols) {}

  void AddBuffer(const Value& value, Tensor tensor) {
    if (buffer_numbers_.try_emplace(value, buffers_.size()).second) {
      buffers_.push_back(std::move(tensor));
    }
  }

  Scalar ValueOf(const Expr& expr) {
    const Tape tape = Compile({&expr, 1});
    Run(tape);
    return slots_[tape.results[0]];
  }

  std::vector<Step> Compile(const Block& block) {
    std::vector<Step> steps;
    for (const Stmt& stmt : block) steps.push_back(Compile(stmt));
    return steps;
  }

  void Run(const std::vector<Step>& steps) {
    for (const Step& step : steps) Run(step);
  }

 private:
  Step Compile(const Stmt& stmt) {
    Step step{.kind = stmt.kind};
    std::vector<Expr> roots = stmt.exprs;
    for (const Expr& var : stmt.vars) step.targets.push_back(SlotOf(var));
    for (const Store& store : stmt.stores) {
      step.targets.push_back(BufferOf(store.buffer));
      step.index_counts.push_back(static_cast<int>(store.indices.size()));
      roots.insert(roots.end(), {store.value, store.mask});
      roots.insert(roots.end(), store.indices.begin(), store.indices.end());
    }
    if (stmt.kind == Stmt::Kind::kAllocate) {
      const Value& buffer = stmt.addresses[0].buffer;
      AddBuffer(buffer,
                Tensor::Uninitialized(buffer.dtype(), EvaluateShape(buffer.shape(), symbols_)));
      step.targets.push_back(BufferOf(buffer));
    }
    step.tape = Compile(roots);
    step.body = Compile(stmt.body);
    step.otherwise = Compile(stmt.otherwise);
    return step;
  }

  Tape Compile(std::span<const Expr> roots) {
    Tape tape;
    for (const Expr& expr : Subexpressions(roots)) {
      const int slot = SlotOf(expr);
      if (expr.is(ExprKind::kVar)) continue;
      Instruction instruction{expr, expr.kind(), expr.type(), slot};
      for (const Expr& operand : expr.operands()) instruction.operands.push_back(SlotOf(operand));
      if (expr.is(ExprKind::kLoad)) instruction.buffer = BufferOf(expr.buffer());
      if (expr.has_vars() || expr.has_loads()) {
        tape.instructions.push_back(std::move(instruction));
      } else {
        slots_[slot] = Compute(instruction);
      }
    }
    for (const Expr& root : roots) tape.results.push_back(SlotOf(root));
    return tape;
  }

  int SlotOf(const Expr& expr) {
    const auto [entry, is_new] = slot_numbers_.try_emplace(expr, slots_.size());
    if (is_new) slots_.push_back(Scalar::FromInt(expr.type(), 0));
    return entry->second;
  }

  int BufferOf(const Value& value) const {
    const auto entry = buffer_numbers_.find(value);
    if (entry == buffer_numbers_.end()) InternalError("a kernel uses an undefined buffer");
    return entry->second;
  }

  int64_t Int(int slot) const { return slots_[slot].as_int(); }

  int64_t Offset(const Tensor& buffer, std::span<const int> indices) const {
    const bool flat = std::ssize(indices) != buffer.rank();
    int64_t offset = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const int64_t index = Int(indices[axis]);
      const int64_t extent = flat ? buffer.size() : buffer.shape()[axis];
      if (index < 0 || index >= extent) {
        InternalError("a kernel reaches index ", index, " on axis ", axis, " of ",
                      buffer.TypeString());
      }
      offset = offset * extent + index;
    }
    return offset;
  }

  Scalar Compute(const Instruction& instruction) const {
    const std::span<const int> operands = instruction.operands;
    switch (instruction.kind) {
      case ExprKind::kConstant:
        return instruction.expr.constant();
      case ExprKind::kSymbol: {
        const auto entry = symbols_.find(instruction.expr.name());
        if (entry == symbols_.end()) InternalError("symbol ", instruction.expr, " is not bound");
        return Scalar::FromInt(instruction.type, entry->second);
      }
      case ExprKind::kLoad: {
        if (Int(operands[0]) == 0) return Scalar::FromBits(instruction.type, 0);
        const Tensor& buffer = buffers_[instruction.buffer];
        return buffer.Get(Offset(buffer, operands.subspan(1)));
      }
      case ExprKind::kCheck:
        if (Int(operands[0]) != 0) return slots_[operands[0]];
        Fail(FillMessage(instruction.expr.name(), std::array{slots_[operands[1]].ToString()}));
      case ExprKind::kCast:
        return slots_[operands[0]].To(instruction.type);
      case ExprKind::kBitcast:
        return Scalar::FromBits(instruction.type, slots_[operands[0]].bits());
      case ExprKind::kSelect:
        return slots_[operands[Int(operands[0]) != 0 ? 1 : 2]];
      default: {
        if (instruction.kind < ExprKind::kSelect) {
          InternalError(Name(instruction.kind), " belongs to the loop level");
        }
        absl::InlinedVector<Scalar, 6> values;
        for (const int slot : operands) values.push_back(slots_[slot]);
        return Evaluate(instruction.kind, values);
      }
    }
  }

  void Run(const Tape& tape) {
    for (const Instruction& instruction : tape.instructions) {
      slots_[instruction.result] = Compute(instruction);
    }
  }

  void Run(const Step& step) {
    Run(step.tape);
    std::span<const int> results = step.tape.results;
    switch (step.kind) {
      case Stmt::Kind::kFor:
      case Stmt::Kind::kParallel:
        for (int64_t i = 0, extent = Int(results[0]); i < extent; ++i) {
          slots_[step.targets[0]] = Scalar::FromInt(DType::kIndex, i);
          Run(step.body);
        }
        return;
      case Stmt::Kind::kWhile:
        for (; Int(results[0]) != 0; Run(step.tape)) Run(step.body);
        return;
      case Stmt::Kind::kIf:
        return Run(Int(results[0]) != 0 ? step.body : step.otherwise);
      case Stmt::Kind::kAssign: {
        absl::InlinedVector<Scalar, 6> values;
        for (const int slot : results) values.push_back(slots_[slot]);
        for (size_t i = 0; i < values.size(); ++i) slots_[step.targets[i]] = values[i];
        return;
      }
      case Stmt::Kind::kStore:
        for (size_t i = 0; i < step.targets.size(); ++i) {
          const Tensor& buffer = buffers_[step.targets[i]];
          if (Int(results[1]) != 0) {
            buffer.Set(Offset(buffer, results.subspan(2, step.index_counts[i])),
                       slots_[results[0]]);
          }
          results = results.subspan(2 + step.index_counts[i]);
        }
        return;
      case Stmt::Kind::kAllocate:
        return Poison(buffers_[step.targets[0]]);
      case Stmt::Kind::kCall:
      case Stmt::Kind::kIntrinsic:
        InternalError("calls and intrinsics belong to the loop level");
    }
  }

  const SymbolValues& symbols_;
  absl::flat_hash_map<Expr, int> slot_numbers_;
  absl::flat_hash_map<Value, int> buffer_numbers_;
  std::vector<Scalar> slots_;
  std::vector<Tensor> buffers_;
};

}  // namespace

Scalar EvaluateOnHost(const Expr& expr, const SymbolValues& symbols) {
  return expr.is(ExprKind::kConstant) ? expr.constant() : Machine(symbols).ValueOf(expr);
}

std::vector<int64_t> EvaluateShape(const Shape& shape, const SymbolValues& symbols) {
  std::vector<int64_t> extents;
  for (const Expr& extent : shape) extents.push_back(EvaluateOnHost(extent, symbols).as_int());
  return extents;
}

std::vector<Tensor> RunKernel(const Kernel& kernel, const SymbolValues& symbols,
                              const std::function<Tensor(const Value&)>& input) {
  Machine machine(symbols);
  for (const Value& value : InputsOf(kernel)) machine.AddBuffer(value, input(value));
  std::vector<Tensor> outputs;
  for (const Value& value : OutputsOf(kernel)) {
    outputs.push_back(Tensor::Uninitialized(value.dtype(), EvaluateShape(value.shape(), symbols)));
    Poison(outputs.back());
    machine.AddBuffer(value, outputs.back());
  }
  // The other axes of an empty stage may be too long to count through.
  const auto is_empty = [&](const Expr& axis) {
    return !axis.extent().has_vars() && !axis.extent().has_loads() &&
           EvaluateOnHost(axis.extent(), symbols).as_int() <= 0;
  };
  Block stages;
  for (const Stage& stage : kernel.stages) {
    if (std::ranges::none_of(stage.axes, is_empty)) {
      Append(stages, Nest(stage.axes, AtOnePoint(stage)));
    }
  }
  if (kernel.step.defined()) stages = {For(kernel.step, std::move(stages))};
  Block tile = Allocations(kernel.scratch);
  Append(tile, std::move(stages));
  machine.Run(machine.Compile(Nest(kernel.tile_axes, std::move(tile))));
  return outputs;
}

}  // namespace weft
