#ifndef WEFT_COMPILER_ASSEMBLER_H_
#define WEFT_COMPILER_ASSEMBLER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/memory_plan.h"
#include "compiler/program_builder.h"
#include "ir/expr.h"
#include "ir/stmt.h"
#include "ir/value.h"
#include "vm/program.pb.h"

namespace weft {

// Writes one function's bytecode, a segment at a time. A segment first computes every size that it
// turns out to need, then checks its requirements, then lays out the arena, and only then runs the
// instructions that were appended. So nothing is allocated by a size that a requirement rejects.
class Assembler {
 public:
  struct Slot {
    int index = -1;
    int address_register = -1;
    Storage storage = Storage::kCell;
  };

  Assembler(ProgramBuilder& builder, vm::proto::Function& function);

  ProgramBuilder& builder() { return builder_; }

  // The reference stays valid, so that a jump can be aimed later.
  vm::proto::Instruction& Append();
  void Require(const Expr& condition, const std::string& message,
               const std::vector<Expr>& arguments, bool is_assumption);
  // Returns the place of the next instruction. No slot of the segment's arena may be in use.
  int EndSegment();

  int NewCell();
  int NewRegister(int64_t initial = 0);
  // A register that holds `x` throughout this segment, a float as the bits of an f64. Its symbols
  // must be known when the segment starts, unless it is just a symbol.
  int RegisterOf(const Expr& x);
  int WeightRegister(const Value& constant);

  bool IsBound(const Expr& symbol) const { return registers_.contains(symbol); }
  // Returns a register for `symbol`, which an instruction must set before the segment ends.
  int Bind(const Expr& symbol);
  // Gives `symbols` their `values` at once, without ending the segment.
  void Define(const std::vector<Expr>& symbols, const std::vector<Expr>& values);
  // Forgets the symbols and sizes that `emit` adds, since its code may not run.
  void InScope(const std::function<void()>& emit);

  Slot Acquire(const Expr& bytes, Storage storage);
  void Release(const Slot& slot);

 private:
  void Remember(const Expr& x, int index);
  void ComputeSizes(Block sizes);
  void FlushSizes();

  ProgramBuilder& builder_;
  vm::proto::Function& function_;
  const Value register_file_;
  absl::flat_hash_map<Expr, int> registers_;
  std::vector<Expr> remembered_;  // The keys of `registers_`, in order.
  absl::flat_hash_map<int64_t, int> constant_registers_;
  absl::flat_hash_map<int64_t, int> weight_registers_;
  SlotPlanner own_arenas_;

  // Of the current segment.
  Block sizes_;
  std::vector<vm::proto::Require> requirements_;
  SlotPlanner slots_;
  std::vector<int> slot_registers_;
  std::vector<std::unique_ptr<vm::proto::Instruction>> body_;
};

}  // namespace weft

#endif  // WEFT_COMPILER_ASSEMBLER_H_
