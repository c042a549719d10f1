#ifndef WEFT_IR_STMT_H_
#define WEFT_IR_STMT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "ir/traverse.h"
#include "ir/value.h"

// The loop level: imperative code, in which schedules and Serial primitives are
// written.

namespace weft {

struct Store {
  Value buffer;
  Indices indices;  // As for a load.
  Expr value;
  Expr mask = true;
};

// The place of an element, by row-major offset. It need not lie inside the
// buffer.
struct Address {
  Value buffer;
  Expr offset;
};

enum class MemorySpace : uint8_t {
  kStack,    // Of static size, private to a thread.
  kScratch,  // At a byte offset in the memory that a launch gives each CPU
             // thread or GPU block.
  kShared,   // At a byte offset in a GPU block's shared memory.
};

struct LoopFunction;

struct Stmt {
  enum class Kind : uint8_t {
    kFor,        // vars[0] counts from 0 to exprs[0], which is evaluated once.
    kParallel,   // As kFor, over the launch's tasks. The runtime shares them out.
    kWhile,      // While exprs[0].
    kIf,         // If exprs[0], `body`, else `otherwise`.
    kAssign,     // Evaluates all `exprs`, then sets `vars`, which stay visible to
                 // the function's end.
    kStore,      // Evaluates all `stores`, then writes them.
    kAllocate,   // Makes addresses[0].buffer usable from here on; its offset
                 // counts bytes in `space`.
    kCall,       // callee(addresses..., exprs...)
    kIntrinsic,  // vars = name(addresses..., exprs...). "prefetch" is common to
                 // all targets.
  };

  Kind kind;
  std::vector<Expr> vars;
  std::vector<Expr> exprs;
  std::vector<Store> stores;
  std::vector<Address> addresses;
  std::vector<Stmt> body;
  std::vector<Stmt> otherwise;
  MemorySpace space = MemorySpace::kStack;
  std::shared_ptr<const LoopFunction> callee;
  std::string name;
};

using Block = std::vector<Stmt>;

// `axis` comes from Axis(). If that made it a constant, the loop runs once.
Stmt For(const Expr& axis, Block body);
Stmt Parallel(const Expr& axis, Block body);
Stmt While(const Expr& condition, Block body);
Stmt If(const Expr& condition, Block body, Block otherwise = {});
Stmt Assign(const Expr& var, const Expr& value);
Stmt AssignAll(std::vector<Expr> vars, std::vector<Expr> values);
Stmt Write(const Value& buffer, Indices indices, const Expr& value, const Expr& mask = true);
Stmt WriteAll(std::vector<Store> stores);
Stmt Allocate(const Value& buffer, MemorySpace space, const Expr& byte_offset = 0);
Stmt Call(std::shared_ptr<const LoopFunction> callee, std::vector<Address> addresses,
          std::vector<Expr> scalars);
Stmt Prefetch(const Address& address);  // Into the second-level cache. Never faults.
void Append(Block& block, Block more);

// Calls `visit` on every statement, outer ones first.
void Walk(const Block& block, const std::function<void(const Stmt&)>& visit);
// The expressions of every statement, its variables included.
std::vector<Expr> ExprsOf(const Block& block);
void MapExprs(Store& store, const ExprMapper& map);
void MapExprs(Block& block, const ExprMapper& map);

// A function of loop-level code. Buffers that it writes overlap no other.
//
// An entry point is called by the VM. On a CPU its signature is
//   void(int64_t* arguments, int64_t first_task, int64_t end_task, void*
//   scratch, int64_t* error)
// where `arguments` holds the buffers' addresses, then the scalars. A failed
// kCheck stores its message's position in `checks`, plus one, in error[0], and
// its culprit in error[1].
//
// Other functions are the targets of kCall. They have no checks, and those of
// one name are equal.
struct LoopFunction {
  std::string name;
  std::vector<Value> buffers;
  // Of type index: expressions of symbols in an entry point, else locals.
  std::vector<Expr> scalars;
  std::vector<std::string> checks;
  Block body;
  bool is_entry_point = true;
  // Index sums and products stop at the extremes of int64_t. For the host code
  // that computes sizes.
  bool saturates = false;
  int block_threads = 0;  // On a GPU.
};

// An unnamed entry point whose parameters are the buffers and symbols that
// `body` uses and does not define, in order of appearance. Loads and stores
// become flat.
LoopFunction MakeEntryPoint(Block body);

// Equal for functions that differ only in the names of themselves, their
// parameters and checks.
std::string Fingerprint(const LoopFunction& function);

}  // namespace weft

#endif  // WEFT_IR_STMT_H_
