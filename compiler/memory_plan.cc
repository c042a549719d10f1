#include "compiler/memory_plan.h"

#include <algorithm>
#include <numeric>
#include <optional>

namespace weft {
namespace {

// Stands in for every symbol when sizes are compared. It decides only how tightly buffers pack.
constexpr int64_t kTypicalSize = 64;
// Looking at this many of the slots freed last keeps planning linear.
constexpr int kCandidateSlots = 64;
// A slot's size is the maximum of this many at most, which keeps that expression small.
constexpr size_t kMostTenantSizes = 64;
// A buffer this many times smaller than a slot does not take it from a larger one that may follow.
constexpr double kMostWaste = 16;

}  // namespace

bool EndsSegment(const Node& node) {
  if (node.kind == Node::Kind::kBind) return !node.inputs[0].is_literal();
  return node.kind == Node::Kind::kBuiltin || !node.regions.empty();
}

bool IsSharedWithRegions(const Node& node, int input) {
  if (node.kind == Node::Kind::kLoop && input < std::ssize(node.outputs)) return false;
  const Value& value = node.inputs[input];
  return !node.regions.empty() && value.defined() && value.type().is_tensor() &&
         std::ranges::all_of(node.regions, [&](const Region& region) {
           return region.parameters[input].type() == value.type();
         });
}

absl::flat_hash_map<Value, Lifetime> FindLifetimes(const Region& region) {
  absl::flat_hash_map<Value, Lifetime> lifetimes;
  absl::flat_hash_map<Value, int> segments;
  int segment = 0;
  const auto use = [&](const Value& value, int place, bool needs_cell) {
    if (!value.defined() || value.is_literal()) return;
    Lifetime& lifetime = lifetimes[value];
    lifetime.last_use = place;
    const bool is_late = segments.try_emplace(value, segment).first->second != segment;
    if (is_late) lifetime.storage = std::max(lifetime.storage, Storage::kOwnArena);
    if (needs_cell) lifetime.storage = Storage::kCell;
  };

  for (const Value& parameter : region.parameters) use(parameter, -1, false);
  for (int place = 0; place < std::ssize(region.nodes); ++place) {
    const Node& node = region.nodes[place];
    // What a region reads must survive the segments inside it.
    if (EndsSegment(node)) ++segment;
    const bool is_kernel = node.kind == Node::Kind::kKernel;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      use(node.inputs[i], place, !is_kernel && !IsSharedWithRegions(node, i));
    }
    for (const Region& inner : node.regions) {
      auto inner_lifetimes = FindLifetimes(inner);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        use(node.inputs[i], place, inner_lifetimes[inner.parameters[i]].storage == Storage::kCell);
      }
    }
    for (const Value& output : node.outputs) use(output, place, !is_kernel);
  }
  for (const Value& result : region.results) {
    use(result, static_cast<int>(region.nodes.size()), true);
  }
  return lifetimes;
}

SlotPlanner::SlotPlanner()
    : with_typical_sizes_(BottomUp(
          [](const Expr& x) { return x.is(ExprKind::kSymbol) ? Expr(kTypicalSize) : x; })) {}

int SlotPlanner::Acquire(const Expr& bytes) {
  const double estimate = std::max<double>(with_typical_sizes_(bytes).AsInt().value_or(0), 64);
  // Growing a slot is worse than any that fits.
  const auto cost = [&](const Slot& slot) {
    if (slot.Knows(bytes) && slot.estimate == estimate) return 0.0;
    const double ratio = slot.estimate / estimate;
    return ratio >= 1 ? ratio : kMostWaste + 1 / ratio;
  };
  std::optional<int> best;
  const int count = static_cast<int>(free_.size());
  for (int i = count - 1; i >= std::max(count - kCandidateSlots, 0); --i) {
    const Slot& slot = slots_[free_[i]];
    if (slot.estimate > kMostWaste * estimate) continue;
    if (slot.tenant_sizes.size() == kMostTenantSizes && !slot.Knows(bytes)) continue;
    if (!best || cost(slot) < cost(slots_[free_[*best]])) best = i;
  }
  if (!best) {
    slots_.push_back({{bytes}, estimate});
    return static_cast<int>(slots_.size()) - 1;
  }
  const int index = free_[*best];
  free_.erase(free_.begin() + *best);
  Slot& slot = slots_[index];
  if (!slot.Knows(bytes)) slot.tenant_sizes.push_back(bytes);
  slot.estimate = std::max(slot.estimate, estimate);
  return index;
}

Expr SlotPlanner::SizeOf(int slot) const {
  const std::vector<Expr>& sizes = slots_[slot].tenant_sizes;
  return std::accumulate(sizes.begin() + 1, sizes.end(), sizes[0], Max);
}

}  // namespace weft
