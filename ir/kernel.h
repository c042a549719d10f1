#ifndef WEFT_IR_KERNEL_H_
#define WEFT_IR_KERNEL_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/expr.h"
#include "ir/stmt.h"
#include "ir/traverse.h"
#include "ir/value.h"

// The kernel level: six primitives over scalar expressions.

namespace weft {

// What happens at each point of a stage's `axes`. Points are independent and
// run in any order.
enum class Primitive : uint8_t {
  kMap,       // Makes the stores.
  kReduce,    // Accumulates over `inner_axes`, in any order, then makes the
              // stores.
  kContract,  // A Reduce that sums a product whose factors are worth reusing, as
              // in a matmul.
  kScan,      // Accumulates along its one inner axis, making the stores after each
              // step.
  kScatter,   // Makes the stores in order over `inner_axes`. They may read their
              // own buffer.
  kSerial,    // Runs `body`.
};

std::string_view Name(Primitive primitive);  // "map"

// One member of a reduction's state. All members advance at once: each
// `incoming` takes its `element`, then each `state` takes its `combine`. That
// must be associative with `identity` and, except in a Scan, commutative, since
// schedules also use it to merge partial states.
struct Accumulator {
  Expr state;     // A local, which the stores read.
  Expr incoming;  // A local.
  Expr identity;  // Free of inner axes.
  Expr element;   // Of the stage's axes.
  Expr combine;   // Of any member's `state` and `incoming`.
};

struct Stage {
  Primitive primitive = Primitive::kMap;
  // Made by Axis(), outermost first. Those of extent 1 are left out, so any
  // list may be empty.
  std::vector<Expr> axes;
  std::vector<Expr> inner_axes;
  std::vector<Accumulator> accumulators;
  std::vector<Store> stores;
  Block body;
  std::vector<Value> temporaries;  // The buffers that are private to one run of `body`.
};

// Stages that run in order. If `tiled`, they do so once for each point of
// `tile_axes`, in parallel, with `scratch` private to the tile; a stage's
// extents and indices may then use the tile axes.
struct Kernel {
  std::vector<Stage> stages;
  bool tiled = false;
  std::vector<Expr> tile_axes;
  std::vector<Value> scratch;
  // If defined, an axis over which each tile repeats its stages in order. Scratch carries state
  // from one step to the next.
  Expr step;
};

// All expressions, the axes included.
std::vector<Expr> ExprsOf(const Stage& stage);
std::vector<Expr> ExprsOf(const Kernel& kernel);
// Axes that `map` turns into constants are dropped; it must not turn them into
// anything else.
void MapExprs(Stage& stage, const ExprMapper& map);
// As MapExprs, but leaves the lists of axes for the caller to replace.
void MapBody(Stage& stage, const ExprMapper& map);

std::vector<Expr> LoadsOf(const Stage& stage);
std::vector<Value> WrittenBy(const Stage& stage);  // Without temporaries.
std::vector<Value> InputsOf(const Kernel& kernel);
std::vector<Value> OutputsOf(const Kernel& kernel);

Shape Extents(const std::vector<Expr>& axes);
// Axes named prefix0, prefix1... over `shape`, with the constant 0 for each
// extent of 1.
Indices MakeAxes(std::string_view prefix, const Shape& shape);
std::vector<Expr> WithoutConstants(std::vector<Expr> axes);

}  // namespace weft

#endif  // WEFT_IR_KERNEL_H_
