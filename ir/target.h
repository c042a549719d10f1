#ifndef WEFT_IR_TARGET_H_
#define WEFT_IR_TARGET_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/expr.h"
#include "ir/kernel.h"
#include "ir/stmt.h"

namespace weft {

// What target-independent passes know of a machine.
struct TargetCosts {
  // The width of a vector, or of a coalesced access.
  int vector_bytes = 32;
  // The register tile of a Contract. Its right operand is packed into panels of
  // up to `tile_vectors` vectors; zero turns packing off.
  int tile_rows = 6;
  int tile_vectors = 2;
  // The integer products that one instruction sums into each i32 lane: 4 of u8 by i8, 2 of i16,
  // or 1.
  int dot_length = 1;
  // How much scratch the stages of one tile may share and still find it in a
  // near cache.
  int64_t tile_bytes = int64_t{128} << 10;
  bool tiles_hold_contracts = true;
  int most_tile_rows = 256;  // Of a tile with no Contract.
  // Whether a Contract loads its operands through masks and any strides at little cost. Then only
  // weights are packed, and padding is never written out.
  bool gathers_operands = false;
  // Whether one thread is so slow, and threads so many, that an algorithm should spend extra work
  // to use them all.
  bool has_many_threads = false;
  // Whether it has a schedule for the kernels of StreamSoftmax.
  bool streams_softmax = false;
};

// A symbol that the VM binds to the number of threads, or of a GPU's
// multiprocessors. Schedules may share out work by it, but must not let it
// change a result.
inline Expr WorkerCount() { return Max(SizeSymbol("$workers"), 1); }

// One call of an entry point. The expressions are of symbols.
struct Launch {
  LoopFunction function;
  Expr tasks;              // The extent of its kParallel. The VM skips a launch with none.
  Expr scratch_bytes = 0;  // For each CPU thread, or GPU block.
  Expr shared_bytes = 0;   // For each GPU block.
  Expr operations = 0;     // Roughly the arithmetic in all. A small launch stays on one thread.
  // Buffers that pass data between this kernel's launches, listed at the first
  // that uses them.
  std::vector<Value> workspace;
};

// Receives intermediate forms: a file name such as "kernels.0.ll", and its
// text.
using DumpSink = std::function<void(const std::string& name, const std::string& text)>;

// A back end. Methods throw Error.
class Target {
 public:
  virtual ~Target() = default;

  virtual TargetCosts costs() const = 0;
  // What the generated code needs of the machine, for the VM to check.
  virtual std::vector<std::string> required_features() const = 0;
  // Handles any valid kernel, fused or not.
  virtual std::vector<Launch> Schedule(const Kernel& kernel) const = 0;
  // One loadable image of named entry points, and of the functions that they
  // call. `dump` may be empty.
  virtual std::string Compile(std::span<const LoopFunction> entry_points,
                              const DumpSink& dump) const = 0;
};

}  // namespace weft

#endif  // WEFT_IR_TARGET_H_
