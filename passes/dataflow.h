#ifndef WEFT_PASSES_DATAFLOW_H_
#define WEFT_PASSES_DATAFLOW_H_

#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/graph.h"

// What the passes over kernels share.

namespace weft {

// Who defines and who reads each value of one region, by position among its nodes.
class Dataflow {
 public:
  explicit Dataflow(const Region& region);

  // Negative for a parameter or a literal.
  int producer(const Value& value) const;
  // A copy, in ascending order.
  std::vector<int> readers(const Value& value) const;
  // The same in constant time, but valid only until the next change.
  const std::set<int>& reader_set(const Value& value) const;
  bool is_result(const Value& value) const { return results_.contains(value); }

  // Keep it current: call Remove before changing a node, and Add afterwards.
  void Add(int position, const Node& node);
  void Remove(int position, const Node& node);

 private:
  absl::flat_hash_map<Value, int> producers_;
  absl::flat_hash_map<Value, std::set<int>> readers_;
  absl::flat_hash_set<Value> results_;
};

// The stage of an untiled kernel that is one Map, Reduce or Contract, else null.
Stage* SoleStage(Node& node);

// The store of a Map that writes each element of one buffer at the indices of its axes, else null.
const Store* PlainStore(const Stage& stage);

// What a load from the buffer of a Map's PlainStore would give.
Expr InlineLoad(const Stage& map, const Expr& load);

// A load's indices, one for each dimension even if it was written with a flat offset.
Indices FullIndices(const Expr& load);

std::vector<Expr> LoadsFrom(const Stage& stage, const Value& buffer);

// Replaces each load from `buffer`.
void ReplaceLoads(Stage& stage, const Value& buffer, const ExprMapper& replace);

// Whether no one outside the region's kernels sees `buffer`, so that its form is theirs to choose.
bool OnlyKernelsRead(const Region& region, const Dataflow& flow, const Value& buffer);

// ReplaceLoads, in every reader of such a buffer.
void RedirectLoads(Region& region, const Dataflow& flow, const Value& buffer,
                   const ExprMapper& replace);

// A node whose Map stores `value` at `indices` of a new buffer, which they span.
Node MapNode(const Indices& indices, const Expr& value, const std::vector<std::string>& locations);

// Puts the locations of `earlier` before those of `node`.
void MergeLocations(const Node& earlier, Node& node);

// Marks a node for Sweep, which removes the marked ones.
void Discard(Node& node);
void Sweep(Region& region);

}  // namespace weft

#endif  // WEFT_PASSES_DATAFLOW_H_
