#ifndef WEFT_COMPILER_MEMORY_PLAN_H_
#define WEFT_COMPILER_MEMORY_PLAN_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/expr.h"
#include "ir/graph.h"
#include "ir/traverse.h"
#include "ir/value.h"

// Where values live, and for how long. A region is a series of segments: runs of nodes whose sizes
// are all known when the run starts.

namespace weft {

// Whether later sizes may depend on what `node` computes, or control flow intervenes.
bool EndsSegment(const Node& node);

// Whether the regions of `node` use its input in place, rather than receive it in a cell.
bool IsSharedWithRegions(const Node& node, int input);

enum class Storage : uint8_t {
  kSegmentArena,  // A slot of the arena that all segments take turns to use.
  kOwnArena,      // It outlives its segment, but only kernels see it.
  kCell,          // A tensor of its own, since the host or the caller sees it.
};

struct Lifetime {
  Storage storage = Storage::kSegmentArena;
  int last_use = -1;  // The place of a node in the region. Results are used after the last node.
};

// For the parameters of `region`, and for the outputs of its nodes.
absl::flat_hash_map<Value, Lifetime> FindLifetimes(const Region& region);

// Assigns buffers to slots, in the order of their use. A slot is as large as its largest tenant.
class SlotPlanner {
 public:
  SlotPlanner();

  // Prefers a free slot of the same size, and then the closest fit. Among equals it takes the one
  // freed last, which is the likeliest to be in a cache.
  int Acquire(const Expr& bytes);
  void Release(int slot) { free_.push_back(slot); }

  Expr SizeOf(int slot) const;

 private:
  struct Slot {
    bool Knows(const Expr& bytes) const { return std::ranges::count(tenant_sizes, bytes) > 0; }

    std::vector<Expr> tenant_sizes;  // Distinct.
    double estimate;
  };

  ExprMapper with_typical_sizes_;
  std::vector<Slot> slots_;
  std::vector<int> free_;
};

}  // namespace weft

#endif  // WEFT_COMPILER_MEMORY_PLAN_H_
