#include "passes/stream_softmax.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/contraction.h"
#include "ir/streamed_softmax.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"

namespace weft {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr size_t kMostStages = 12;
// Each tile of the values' columns computes the scores again.
constexpr int64_t kWidestValue = 128;

// Leaves out the roundings to narrow floats between the steps of a softmax.
Expr Unrounded(const Expr& x) {
  const auto fits_f32 = [](DType type) { return IsFloat(type) && ByteWidth(type) <= 4; };
  const bool rounds = x.is(ExprKind::kCast) && fits_f32(x.type()) && fits_f32(x.operand(0).type());
  return rounds && ByteWidth(x.type()) >= 2 ? Unrounded(x.operand(0)) : Cast(DType::kF32, x);
}

// A power of two under 1 / count. The weights are not yet normalized when they are summed, so this
// keeps the sum of that many values from overflowing.
Expr BelowReciprocal(const Expr& count) {
  constexpr int kExponentMask = 0x7f800000;
  constexpr int kTwiceBiasLessOne = 253 << 23;
  const Expr exponent = Bitcast(DType::kI32, Cast(DType::kF32, Max(count, 1))) & kExponentMask;
  return Bitcast(DType::kF32, kTwiceBiasLessOne - exponent);
}

// Follows the left factor of one Contract back to the scores.
class Tracer {
 public:
  Tracer(Region& region, const Dataflow& flow, int root)
      : region_(region),
        flow_(flow),
        root_(root),
        consumer_(*SoleStage(region.nodes[root])),
        key_(consumer_.inner_axes[0]) {}

  std::optional<Node> Rewrite(const Contraction& product) {
    Expr probability = Resolve(product.left);
    const bool is_guarded = RemoveGuard(probability);
    if (!MatchSoftmax(probability)) return std::nullopt;

    Kernel kernel{.tiled = true, .tile_axes = product.batch};
    kernel.tile_axes.insert(kernel.tile_axes.end(), product.rows.begin(), product.rows.end());
    const Expr score = ComputeScores(kernel);
    if (!score.defined() || !IsPrivate()) return std::nullopt;

    // A NaN or infinite score spoils only the total, as it spoils every probability.
    const Expr is_sound = score < kInfinity;
    const Expr nan = Constant(DType::kF32, std::numeric_limits<double>::quiet_NaN());
    Stage stream{.primitive = Primitive::kReduce,
                 .axes = product.columns,
                 .inner_axes = {key_},
                 .stores = consumer_.stores};
    const DType stored =
        product.right.is(ExprKind::kCast) ? product.right.operand(0).type() : DType::kF32;
    const bool may_overflow = stored != DType::kF16;
    const Expr scale = may_overflow ? BelowReciprocal(key_.extent()) : Constant(DType::kF32, 1);
    const Expr scaled = product.right * scale;
    const Expr value = !may_overflow            ? product.right
                       : stored == DType::kBF16 ? Cast(DType::kF32, Cast(stored, scaled))
                                                : scaled;
    const std::vector<Accumulator> members =
        StreamedSoftmax(Select(is_sound, score, -kInfinity), Select(is_sound, 1, nan), value);
    const Expr& total = members[kTotal].state;
    const Expr& weighted = members[kWeighted].state;
    const Expr divides = is_guarded ? total > 0 : key_.extent() > 0;
    MapBody(stream, Substituter({{consumer_.accumulators[0].state,
                                  Select(divides, weighted / (total * scale), weighted * 0)}}));
    stream.accumulators = members;
    kernel.stages.push_back(std::move(stream));

    Node node = KernelNode(std::move(kernel), region_.nodes[root_].locations);
    for (int position : std::views::reverse(visited_))
      MergeLocations(region_.nodes[position], node);
    return node;
  }

 private:
  // The stage that writes a load's buffer, with its axes at the load's indices.
  std::optional<Stage> Source(const Expr& load) {
    if (!load.is(ExprKind::kLoad) || !Proves(load.mask())) return std::nullopt;
    const int position = flow_.producer(load.buffer());
    const Stage* stage = position < 0 ? nullptr : SoleStage(region_.nodes[position]);
    if (stage == nullptr || PlainStore({.axes = stage->axes, .stores = stage->stores}) == nullptr ||
        visited_.size() == kMostStages) {
      return std::nullopt;
    }
    visited_.insert(position);
    Stage placed = *stage;
    Substitution place;
    const Indices indices = FullIndices(load);
    for (size_t i = 0; i < indices.size(); ++i) {
      place.emplace_back(stage->stores[0].indices[i], indices[i]);
    }
    for (size_t i = 0; i < placed.inner_axes.size(); ++i) {
      Expr& axis = placed.inner_axes[i];
      const bool is_key = stage->primitive == Primitive::kReduce && axis.extent() == key_.extent();
      place.emplace_back(axis, is_key ? key_ : Axis(absl::StrCat("depth", i), axis.extent()));
      axis = place.back().second;
    }
    MapBody(placed, Substituter(place));
    return placed;
  }

  bool ComesFrom(const Expr& x, Primitive primitive) const {
    const int position = x.is(ExprKind::kLoad) ? flow_.producer(x.buffer()) : -1;
    const Stage* stage = position < 0 ? nullptr : SoleStage(region_.nodes[position]);
    return stage != nullptr && stage->primitive == primitive;
  }

  // `x`, or if Maps only pass it on, what the first of them computes.
  Expr Resolve(const Expr& x) {
    const Expr plain = Unrounded(x);
    const Expr load = plain.is(ExprKind::kCast) ? plain.operand(0) : plain;
    const auto map = ComesFrom(load, Primitive::kMap) ? Source(load) : std::nullopt;
    return map ? Resolve(map->stores[0].value) : plain;
  }

  // Takes x from select(x == x, x, 0).
  bool RemoveGuard(Expr& x) {
    if (!x.is(ExprKind::kSelect) || !x.operand(0).is(ExprKind::kEq)) return false;
    const Expr kept = Resolve(x.operand(1));
    const auto is_kept = [&](const Expr& side) { return Resolve(side) == kept; };
    if (!std::ranges::all_of(x.operand(0).operands(), is_kept) ||
        Unrounded(x.operand(2)) != Constant(DType::kF32, 0)) {
      return false;
    }
    x = kept;
    return true;
  }

  // The element, if `x` is the reduction of that kind over the keys, or is its reciprocal.
  Expr ReducedElement(const Expr& x, ExprKind kind, bool is_reciprocal) {
    const Expr plain = Resolve(x);
    const Expr load = plain.is(ExprKind::kCast) ? plain.operand(0) : plain;
    if (Contains(load, key_) || !ComesFrom(load, Primitive::kReduce)) return {};
    const auto stage = Source(load);
    if (!stage || stage->inner_axes != Indices{key_} || stage->accumulators.size() != 1) return {};
    const Accumulator& member = stage->accumulators[0];
    const bool matches =
        member.combine == Apply(kind, {member.state, member.incoming}) &&
        member.identity == Constant(DType::kF32, kind == ExprKind::kMax ? -kInfinity : 0) &&
        Unrounded(stage->stores[0].value) == (is_reciprocal ? 1.0 / member.state : member.state);
    return matches ? Resolve(member.element) : Expr();
  }

  // Finds the score in exp(score - max(score)) / sum(the same).
  bool MatchSoftmax(const Expr& x) {
    if (!x.is(ExprKind::kMul) && !x.is(ExprKind::kDiv)) return false;
    const Expr power = Resolve(x.operand(0));
    if (!power.is(ExprKind::kExp)) return false;
    const Expr summed = ReducedElement(x.operand(1), ExprKind::kAdd, x.is(ExprKind::kMul));
    const Expr difference = Resolve(power.operand(0));
    if (!summed.defined() || summed != power || !difference.is(ExprKind::kSub)) return false;
    score_ = Resolve(difference.operand(0));
    const Expr compared = ReducedElement(difference.operand(1), ExprKind::kMax, false);
    return compared.defined() && compared == score_;
  }

  // Adds the stage that puts a tile's scores into scratch, and gives the score of a key.
  Expr ComputeScores(Kernel& kernel) {
    std::vector<Expr> loads = Collect(score_, ExprKind::kLoad);
    std::erase_if(loads, [&](const Expr& x) { return !ComesFrom(x, Primitive::kContract); });
    auto stage = loads.size() == 1 ? Source(loads[0]) : std::nullopt;
    if (!stage) return {};
    stage->axes = {key_};
    const auto product = AsContraction(*stage);
    if (!product || !product->batch.empty() || product->left.type() != DType::kF32) return {};
    const Value scores = kernel.scratch.emplace_back(Type{loads[0].type(), {key_.extent()}});
    stage->stores = {{scores, {key_}, stage->stores[0].value}};
    kernel.stages.push_back(*std::move(stage));
    return Substitute(score_, {{loads[0], scores({key_})}});
  }

  // Whether nothing else needs the stages that were followed.
  bool IsPrivate() const {
    const auto is_inside = [&](int reader) { return reader == root_ || visited_.contains(reader); };
    return std::ranges::all_of(visited_, [&](int position) {
      const Value& output = region_.nodes[position].outputs[0];
      return !flow_.is_result(output) && std::ranges::all_of(flow_.readers(output), is_inside);
    });
  }

  Region& region_;
  const Dataflow& flow_;
  const int root_;
  const Stage& consumer_;
  const Expr key_;
  std::set<int> visited_;
  Expr score_;
};

}  // namespace

void StreamSoftmax(Function& function, const PassContext& context) {
  if (!context.costs.streams_softmax) return;
  ForEachRegion(function.body, [&](Region& region) {
    const Dataflow flow(region);
    for (int position = 0; position < std::ssize(region.nodes); ++position) {
      const Stage* stage = SoleStage(region.nodes[position]);
      const auto product = stage != nullptr ? AsContraction(*stage) : std::nullopt;
      if (!product || stage->inner_axes.size() != 1 || product->left.type() != DType::kF32 ||
          Product(Extents(product->columns)).bounds().upper > kWidestValue) {
        continue;
      }
      if (auto node = Tracer(region, flow, position).Rewrite(*product)) {
        region.nodes[position] = *std::move(node);
      }
    }
  });
}

}  // namespace weft
