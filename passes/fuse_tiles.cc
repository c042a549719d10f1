#include "passes/fuse_tiles.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <queue>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/axes.h"
#include "ir/contraction.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"
#include "passes/products.h"

namespace weft {
namespace {

constexpr size_t kMostStages = 16;
// LLVM's time grows with the square of a kernel's buffers.
constexpr size_t kMostInputs = 128;
// Less work than this is not worth sharing between threads, so it may all be one tile.
constexpr int64_t kSmallSteps = 1 << 16;
// A row with more work than this leaves too few tiles, unless rows are known to be many.
constexpr int64_t kLongRowSteps = 1 << 16;
constexpr int64_t kManyRows = 12;
constexpr int64_t kStepsPerTile = 1 << 14;
// A multiply-add in a register tile is this much quicker than a step of any other stage.
constexpr int64_t kContractSpeedup = 8;
// With more rows than this, reading their operand no longer takes most of the time.
constexpr int64_t kMostJoinedHeads = 4;

// One stage of a group, and its own name for each of the group's shared axes.
struct Member {
  int position;
  const Stage* stage;
  std::vector<Expr> shared;
};

// The root comes first, and every other member after all those that read it.
using Group = std::vector<Member>;

bool Has(const std::vector<Expr>& axes, const Expr& axis) {
  return std::ranges::count(axes, axis) > 0;
}

void DropShared(Group& group, size_t k) {
  for (Member& member : group) member.shared.erase(member.shared.begin() + static_cast<int64_t>(k));
}

// The extents of the dimensions that a tile holds whole.
Shape RowShape(const Store& store, const Member& member) {
  Shape shape;
  for (size_t d = 0; d < store.indices.size(); ++d) {
    if (!Has(member.shared, store.indices[d])) shape.push_back(store.buffer.shape()[d]);
  }
  return shape;
}

int64_t RowBytes(const Group& group) {
  int64_t bytes = 0;
  for (const Member& member : std::span(group).subspan(1)) {
    for (const Store& store : member.stage->stores) {
      bytes += Estimate(Product(RowShape(store, member))) * ByteWidth(store.buffer.dtype());
    }
  }
  return std::max<int64_t>(bytes, 1);
}

int64_t Steps(const Group& group) {
  int64_t steps = 0;
  for (const Member& member : group) {
    const bool is_contract = member.stage->primitive == Primitive::kContract;
    steps += Estimate(StepsOf(*member.stage)) / (is_contract ? kContractSpeedup : 1);
  }
  return steps;
}

int64_t StepsPerRow(const Group& group) {
  return Steps(group) / std::max<int64_t>(Estimate(Product(Extents(group[0].shared))), 1) + 1;
}

// Whether a stage keeps its speed when `axis` is cut into tiles.
bool CanShare(const Stage& stage, const Expr& axis, const std::vector<Expr>& shared) {
  if (const auto product = AsContraction(stage)) return !Has(product->columns, axis);
  if (const auto sliding = SlidingAxis(stage)) return axis != sliding && axis != stage.axes.back();
  // The last axis carries the vectors, unless the stage makes one number a row.
  const bool is_per_row =
      std::ranges::all_of(stage.axes, [&](const Expr& x) { return Has(shared, x); });
  return is_per_row || axis != stage.axes.back();
}

class TileFuser {
 public:
  TileFuser(Region& region, const TargetCosts& costs)
      : nodes_(region.nodes), flow_(region), costs_(costs), home_(nodes_.size()) {
    for (int i = 0; i < std::ssize(nodes_); ++i) home_[i] = i;
  }

  void Run() {
    for (int root = static_cast<int>(nodes_.size()) - 1; root >= 0; --root) {
      if (!IsCandidate(root)) continue;
      const Group group = Grow(root);
      if (group.size() == 1) continue;
      Node fused = KernelNode(Tile(group), {});
      for (const Member& member : group) {
        MergeLocations(nodes_[member.position], fused);
        Discard(nodes_[member.position]);
      }
      nodes_[root] = std::move(fused);
    }
  }

 private:
  // Every tile reads all of a Contract's right operand, so that must stay in cache, and be less
  // than the rows that pass it.
  bool IsCandidate(int position) {
    const Stage* stage = SoleStage(nodes_[position]);
    if (stage == nullptr) return false;
    const auto product = AsContraction(*stage);
    if (!product) return true;
    const int64_t columns = Estimate(Product(Extents(product->columns)));
    const int64_t bytes =
        columns * Estimate(Product(Extents(stage->inner_axes))) * ByteWidth(product->right.type());
    if (!costs_.tiles_hold_contracts) return false;
    if (!ReadsOnlyConstants(product->right)) return bytes <= 4 * costs_.tile_bytes;
    if (bytes <= costs_.tile_bytes / 4) return true;
    return bytes <= costs_.tile_bytes && Estimate(Product(Extents(product->rows)), 1) >= columns;
  }

  // Producers join from last to first, so that all their readers have been placed.
  Group Grow(int root) {
    const Stage& stage = *SoleStage(nodes_[root]);
    Group group = {{root, &stage, stage.axes}};
    std::erase_if(group[0].shared, [&](const Expr& axis) {
      return (stage.primitive != Primitive::kReduce || SlidingAxis(stage)) &&
             !CanShare(stage, axis, {});
    });
    std::priority_queue<int> candidates;
    size_t input_count = 0;
    const auto consider_inputs = [&](int position) {
      input_count += nodes_[position].inputs.size();
      for (const Value& input : nodes_[position].inputs) candidates.push(flow_.producer(input));
    };
    consider_inputs(root);
    for (int last = root; !candidates.empty() && group.size() < kMostStages; candidates.pop()) {
      const int position = candidates.top();
      if (position < 0 || position == std::exchange(last, position)) continue;
      if (input_count + nodes_[position].inputs.size() > kMostInputs) continue;
      if (!CanMove(position, root) || !IsCandidate(position)) continue;
      auto grown = Join(group, position);
      if (!grown || !IsProfitable(*grown, group)) continue;
      group = *std::move(grown);
      home_[position] = root;
      consider_inputs(position);
    }
    return group;
  }

  bool CanMove(int position, int root) const {
    return std::ranges::all_of(nodes_[position].outputs, [&](const Value& output) {
      // No node moves backwards, so only the readers before the root matter.
      const std::set<int>& readers = flow_.reader_set(output);
      return std::all_of(readers.begin(), readers.lower_bound(root),
                         [&](int reader) { return home_[reader] >= root; });
    });
  }

  // The axis of `producer` that all reads in `group` index by its k-th shared axis, if any.
  static Expr MatchAxis(const Group& group, size_t k, const Stage& producer) {
    for (const Expr& axis : producer.axes) {
      bool matches = axis.extent() == group[0].shared[k].extent();
      for (const Store& store : producer.stores) {
        const auto d = std::ranges::find(store.indices, axis) - store.indices.begin();
        matches = matches && d < std::ssize(store.indices);
        for (const Member& reader : matches ? std::span(group) : std::span<const Member>()) {
          for (const Expr& load : LoadsFrom(*reader.stage, store.buffer)) {
            matches &= FullIndices(load)[d] == reader.shared[k];
          }
        }
      }
      if (matches) return axis;
    }
    return {};
  }

  std::optional<Group> Join(Group group, int position) {
    const Stage& stage = *SoleStage(nodes_[position]);
    if (stage.stores.size() != nodes_[position].outputs.size()) return std::nullopt;
    Member member{position, &stage};
    for (size_t k = 0; k < group[0].shared.size(); ++k) {
      member.shared.push_back(MatchAxis(group, k, stage));
    }
    const std::vector<Expr> matched = member.shared;
    group.push_back(std::move(member));
    for (auto k = std::ssize(matched) - 1; k >= 0; --k) {
      if (!matched[k].defined() || !CanShare(stage, matched[k], matched)) DropShared(group, k);
    }
    return group;
  }

  bool IsProfitable(const Group& group, const Group& before) const {
    const Shape shared = Extents(group[0].shared);
    const bool is_small = Steps(group) <= kSmallSteps;
    // Larger tiles would spoil what the stages so far have gained.
    if (before.size() > 1 && shared.size() < before[0].shared.size() && !is_small &&
        !SlidingAxis(*group.back().stage)) {
      return false;
    }
    // A tile that spanned the heads of an attention would leave no room for its scores.
    if (const auto product = AsContraction(*group.back().stage);
        product && !is_small && !ReadsOnlyConstants(product->right) &&
        !std::ranges::all_of(product->batch,
                             [&](auto& x) { return Has(group.back().shared, x); })) {
      return false;
    }
    for (const Member& member : std::span(group).subspan(1)) {
      for (const Store& store : member.stage->stores) {
        // Scratch may grow with one size that is known only at run time, but not with two.
        const Expr size = Product(RowShape(store, member));
        if (Estimate(size, 1024) > 1024 * std::max<int64_t>(Estimate(size, 1), 1)) return false;
      }
    }
    if (RowBytes(group) > costs_.tile_bytes) return false;
    if (shared.empty()) return is_small;
    return StepsPerRow(group) <= kLongRowSteps || Estimate(Product(shared), 1) >= kManyRows;
  }

  // How many of the last shared axes can be counted as one run of rows.
  static int64_t CountRowAxes(const Group& group) {
    auto count = std::ssize(group[0].shared);
    for (const Member& member : group) {
      const auto product = AsContraction(*member.stage);
      if (!product) continue;
      const auto is_row = [&](const Expr& axis) { return Has(product->rows, axis); };
      count =
          std::min(count, std::find_if_not(member.shared.rbegin(), member.shared.rend(), is_row) -
                              member.shared.rbegin());
    }
    return count;
  }

  int64_t RowsPerTile(const Group& group) const {
    const int64_t fitting = costs_.tile_bytes / RowBytes(group);
    for (const Member& member : group) {
      const auto product = AsContraction(*member.stage);
      if (!product) continue;
      std::vector<Expr> whole = product->rows;
      std::erase_if(whole, [&](const Expr& axis) { return Has(member.shared, axis); });
      const int64_t rows = std::max<int64_t>(Estimate(Product(Extents(whole))), 1);
      const int64_t register_tiles = std::clamp<int64_t>(fitting * rows / costs_.tile_rows, 1, 4);
      return std::max<int64_t>(register_tiles * costs_.tile_rows / rows, 1);
    }
    // With no operand to reuse, a tile only needs to hide its overhead.
    return std::clamp<int64_t>(std::min(fitting / 8, kStepsPerTile / StepsPerRow(group)), 1,
                               costs_.most_tile_rows);
  }

  // How many neighbours along shared axis `k` to count as rows of one tile, since they have the
  // same right operands. Grouped attention then reads its cache once.
  static int64_t CountJoinedHeads(const Group& group, int64_t k) {
    int64_t sharers = 0;
    for (const Member& member : group) {
      if (const auto product = AsContraction(*member.stage))
        sharers = std::gcd(sharers, Sharers(product->right, member.shared[k]));
    }
    int64_t heads = std::clamp<int64_t>(sharers, 1, kMostJoinedHeads);
    while (heads > 1 && (sharers % heads != 0 || !Proves(group[0].shared[k].extent() > heads)))
      --heads;
    return heads;
  }

  Kernel Tile(const Group& group) const {
    const auto outer_count = std::ssize(group[0].shared) - CountRowAxes(group);
    const int64_t heads = outer_count > 0 ? CountJoinedHeads(group, outer_count - 1) : 1;
    Shape shared = Extents(group[0].shared);
    if (heads > 1) shared[outer_count - 1] = shared[outer_count - 1] / heads;
    const Expr rows = Product({shared.begin() + outer_count, shared.end()}) * heads;
    const int64_t length = std::clamp<int64_t>(rows.bounds().upper, 1, RowsPerTile(group));
    Indices tile = MakeAxes("t", {shared.begin(), shared.begin() + outer_count});
    const Expr chunk = tile.emplace_back(Axis("t", CeilDiv(rows, length)));
    const Expr row = Axis("row", ChunkExtent(rows, length, chunk));

    Kernel kernel{.tiled = true, .tile_axes = WithoutConstants(tile)};
    for (const Member& member : group) kernel.stages.push_back(*member.stage);
    for (size_t i = 1; i < group.size(); ++i) {
      for (Store& store : kernel.stages[i].stores) {
        if (Escapes(store.buffer, group[0].position)) continue;
        MoveToScratch(store, group[i], row, length, kernel);
      }
    }
    for (size_t i = 0; i < group.size(); ++i) {
      const std::vector<Expr>& axes = group[i].shared;
      Substitution positions =
          AsDigitsOf({axes.begin() + outer_count, axes.end()}, (chunk * length + row) / heads);
      for (int64_t k = 0; k < outer_count; ++k) positions.emplace_back(axes[k], tile[k]);
      Stage& stage = kernel.stages[i];
      if (heads > 1) {
        const auto [head, first] = positions.back();
        positions.back().second = first * heads + (chunk * length + row) % heads;
        if (const auto product = AsContraction(stage)) {
          const int64_t sharers = Sharers(product->right, head);
          positions.emplace_back(head / sharers, first / (sharers / heads));
        }
      }
      MapBody(stage, Substituter(positions));
      std::erase_if(stage.axes, [&](const Expr& axis) { return Has(axes, axis); });
      if (!row.is(ExprKind::kConstant)) stage.axes.insert(stage.axes.begin(), row);
    }
    std::ranges::reverse(kernel.stages);
    return kernel;
  }

  bool Escapes(const Value& buffer, int root) const {
    return flow_.is_result(buffer) ||
           std::ranges::any_of(flow_.reader_set(buffer),
                               [&](int reader) { return home_[reader] != root; });
  }

  static void MoveToScratch(Store& store, const Member& member, const Expr& row, int64_t rows,
                            Kernel& kernel) {
    Shape shape = RowShape(store, member);
    shape.insert(shape.begin(), rows);
    const Value scratch = kernel.scratch.emplace_back(Type{store.buffer.dtype(), shape});
    const auto localize = [&, written = store.indices](const Indices& indices) {
      Indices local = {row};
      for (size_t d = 0; d < indices.size(); ++d) {
        if (!Has(member.shared, written[d])) local.push_back(indices[d]);
      }
      return local;
    };
    for (Stage& stage : kernel.stages) {
      ReplaceLoads(stage, store.buffer, [&](const Expr& load) {
        return scratch(localize(FullIndices(load)), load.mask());
      });
    }
    store.buffer = scratch;
    store.indices = localize(store.indices);
  }

  std::vector<Node>& nodes_;
  const Dataflow flow_;
  const TargetCosts& costs_;
  std::vector<int> home_;  // Where each node now runs.
};

}  // namespace

void FuseTiles(Function& function, const PassContext& context) {
  ForEachRegion(function.body, [&](Region& region) {
    TileFuser(region, context.costs).Run();
    Sweep(region);
  });
}

}  // namespace weft
