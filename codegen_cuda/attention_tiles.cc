// A block takes one slab of the output, since more would not fit the registers, and its warps take
// turns at slabs of keys. A lane's scores come out of the first product as two slabs of depth for
// the second, if the values are loaded in the same order. At the end the warps rescale their sums
// to a common peak, and add them up.

#include "codegen_cuda/attention_tiles.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen_cuda/intrinsics.h"
#include "codegen_cuda/slab_product.h"
#include "ir/axes.h"
#include "ir/lowering.h"
#include "ir/streamed_softmax.h"

namespace weft::cuda {
namespace {

constexpr int kMostWarps = 8;
constexpr int kFewestWarps = 2;
constexpr int64_t kWarpsToFillGpu = kMultiprocessors * 24;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The kernel as two products over the same rows.
struct Attention {
  Stage scoring;
  Stage weighing;  // Its first state is the weighted sum.
  Contraction scores;
  Contraction output;
  Expr key;
  Expr score;  // These two are of the scoring stage's sum.
  Expr unit;
  Expr total;  // The state, which the stores read.
};

std::optional<Attention> Match(const Kernel& kernel) {
  if (kernel.stages.size() != 2 || kernel.scratch.size() != 1 || kernel.step.defined() ||
      !IsStreamedSoftmax(kernel.stages[1])) {
    return std::nullopt;
  }
  Attention a = {kernel.stages[0], kernel.stages[1]};
  if (a.scoring.axes.size() != 1 || a.scoring.axes != a.weighing.inner_axes ||
      a.scoring.stores.size() != 1 || a.weighing.stores.empty()) {
    return std::nullopt;
  }
  a.key = a.scoring.axes[0];
  const Expr stored = kernel.scratch[0]({a.key});
  const Store& store = a.scoring.stores[0];
  if (store.buffer != kernel.scratch[0] || store.indices != Indices{a.key} || !Proves(store.mask)) {
    return std::nullopt;
  }
  MapBody(a.weighing, Substituter({{stored, store.value}}));
  const auto reads_scratch = [&](const Expr& load) { return load.buffer() == kernel.scratch[0]; };
  if (std::ranges::any_of(LoadsOf(a.weighing), reads_scratch)) return std::nullopt;
  FlattenAccesses(a.scoring);
  FlattenAccesses(a.weighing);
  const auto product = AsContraction(a.scoring);
  if (!product || product->left.type() != DType::kF32) return std::nullopt;

  const std::vector<Accumulator> members = a.weighing.accumulators;
  a.score = members[kPeak].element;
  a.unit = members[kTotal].element;
  a.total = members[kTotal].state;
  a.weighing.accumulators = {members[kWeighted]};
  const Expr& value = members[kWeighted].element;
  const auto varies = [&](const Expr& x) { return Contains(a.score, x) || Contains(a.unit, x); };
  const auto needs_peak = [&](const Store& x) { return Contains(x.value, members[kPeak].state); };
  if (std::ranges::any_of(a.weighing.axes, varies) ||
      std::ranges::any_of(a.weighing.stores, needs_peak) ||
      Contains(value, a.scoring.accumulators[0].state)) {
    return std::nullopt;
  }
  a.scores = *product;
  for (const Expr& axis : kernel.tile_axes) {
    const bool is_row = !Contains(product->right, axis) && !Contains(value, axis);
    (is_row ? a.scores.rows : a.scores.batch).push_back(axis);
  }
  // The weights take the values' type, which tensor cores need.
  const DType type = value.is(ExprKind::kCast) ? value.operand(0).type() : DType::kF32;
  a.output = {Cast(DType::kF32, Local("weight", type)), value, a.scores.batch, a.scores.rows,
              a.weighing.axes};
  return a;
}

class AttentionTiles {
 public:
  explicit AttentionTiles(const Attention& attention)
      : attention_(attention),
        scores_(attention.scoring, attention.scores, "score_"),
        output_(attention.weighing, attention.output),
        key_slabs_(CeilDiv(attention.key.extent(), kSlabWidth)),

        warps_(ChooseWarps()),
        program_(warps_ * kWarpSize),
        warp_(program_.thread() / kWarpSize),
        lane_(program_.thread() % kWarpSize) {
    for (int i = 0; i < kQuad; ++i) {
      peaks_.push_back(Local(absl::StrCat("peak", i), DType::kF32));
      totals_.push_back(Local(absl::StrCat("total", i), DType::kF32));
    }
  }

  Launch Schedule() && {
    const Expr task = Axis("task", Product(output_.Grid(1, 1)));
    Block body;
    origin_ = output_.Locate(task, 1, 1, body);
    const Vectors queries =
        scores_.Bind(scores_.left(), origin_, origin_.rows.first_slab(), lane_, body);
    const Vectors values =
        output_.Bind(output_.right(), origin_, origin_.columns.first_slab(), lane_, body);
    sums_ = output_.StartSums(body);
    body.push_back(AssignAll(peaks_, Tuple(kQuad, -kInfinity)));
    body.push_back(AssignAll(totals_, Tuple(kQuad, 0)));

    const Expr counter = Axis("key_counter", key_slabs_ + warps_);
    Block each;
    const Expr slab = Let(each, "key_slab", key_slabs_, counter);
    const Expr first_quad = slab * (kSlabWidth / kQuad) + lane_ % kQuad * 2;
    const SlabSums weights = Multiply(queries, slab, each);
    Weigh(weights, first_quad, each);
    each.push_back(Accumulate(weights, values, first_quad, slab, 0));
    each.push_back(Accumulate(weights, values, first_quad, slab, 1));
    each.push_back(Assign(counter, counter + warps_));
    body.push_back(Assign(counter, warp_));
    // A loop would have its invariants hoisted, and they take registers.
    body.push_back(Proves(key_slabs_ <= warps_) ? If(counter < key_slabs_, std::move(each))
                                                : While(counter < key_slabs_, std::move(each)));
    Finish(body);
    Launch launch = std::move(program_).Finish(task, std::move(body));
    launch.operations = 2 * Product(Extents(attention_.scores.batch)) * scores_.left().width() *
                        (StepsOf(attention_.scoring) + StepsOf(attention_.weighing));
    return launch;
  }

 private:
  int ChooseWarps() const {
    const Shape grid = output_.Grid(1, 1);
    const int64_t tiles = Estimate(grid[0], 1) * Estimate(grid[1] * grid[2]);
    const int64_t useful = key_slabs_.AsInt().value_or(kMostWarps);
    const int64_t wanted = std::min(kWarpsToFillGpu / std::max<int64_t>(tiles, 1), useful);
    return std::max(PowerOfTwoNear(wanted, kMostWarps), kFewestWarps);
  }

  SlabSums Multiply(const Vectors& queries, const Expr& slab, Block& block) const {
    const Operand& left = scores_.left();
    const Operand& right = scores_.right();
    const Vectors keys = scores_.Bind(right, origin_, slab, lane_, block);
    const SlabSums sums = scores_.StartSums(block);
    // All warps read the same queries, so only the keys are worth fetching ahead.
    const Expr step = Axis("score_step", scores_.steps());
    const Expr quad = step * (kSlabDepth / kQuad) + lane_ % kQuad;
    Block each = {AssignAll(left.Locals("now"), scores_.Load(left, queries, quad)),
                  AssignAll(right.Locals("now"), right.Locals("next")),
                  scores_.Fetch(right, keys, step + 1, lane_)};
    Append(each, MultiplySlabs(left.Unpack(left.Locals("now")), right.Unpack(right.Locals("now")),
                               sums, lane_));
    Append(block, {scores_.Fetch(right, keys, 0, lane_), For(step, std::move(each))});
    return sums;
  }

  // Combines each of `locals` over the four lanes that hold its row.
  void MergeRow(const Tuple& locals, ExprKind kind, Block& block) const {
    Tuple others;
    Tuple merged;
    for (int i = 0; i < kQuad; ++i) {
      others.push_back(Local(absl::StrCat("other", i), DType::kF32));
      merged.push_back(Apply(kind, {locals[i], others[i]}));
    }
    for (int distance : {1, 2}) {
      block.push_back(ShuffleFrom(Cast(DType::kI32, lane_) ^ distance, others, locals));
      block.push_back(AssignAll(locals, merged));
    }
  }

  void Rescale(int row, const Expr& peak, Block& block) const {
    const Expr factor = Local("factor", DType::kF32);
    block.push_back(Assign(factor, SoftmaxWeight(peaks_[row], peak)));
    block.push_back(AssignAll({peaks_[row], totals_[row]}, {peak, totals_[row] * factor}));
    for (const Expr& sum : sums_[row]) block.push_back(Assign(sum, sum * factor));
  }

  // Turns the products into scores and then into weights, in place.
  void Weigh(const SlabSums& products, const Expr& first_quad, Block& block) const {
    const Expr rows = scores_.left().width();
    Tuple new_peaks;
    for (int i = 0; i < kQuad; ++i) {
      const Expr wanted = origin_.rows.first_slab() * kSlabWidth + lane_ / kQuad * kQuad + i;
      const Expr row = Let(block, "query", rows, Min(wanted, rows - 1));
      const Expr peak = new_peaks.emplace_back(Local(absl::StrCat("new_peak", i), DType::kF32));
      block.push_back(Assign(peak, peaks_[i]));
      for (int half = 0; half < 2; ++half) {
        const std::span<const Expr> own = std::span(products[i]).subspan(half * kQuad, kQuad);
        const Expr key = (first_quad + half) * kQuad + Lane(kQuad);
        Substitution place = AsDigitsOf(attention_.scores.rows, row);
        place.insert(place.end(), origin_.batch.begin(), origin_.batch.end());
        place.emplace_back(attention_.key, key);
        place.emplace_back(attention_.scoring.accumulators[0].state, AsVector(own));
        const Expr exists = key < attention_.key.extent();
        const Expr score = Local("score", DType::kF32, kQuad);
        const Expr unit = Local("unit", DType::kF32, kQuad);
        block.push_back(
            AssignAll({score, unit}, {When(exists, Substitute(attention_.score, place), -kInfinity),
                                      When(exists, Substitute(attention_.unit, place), 1)}));
        for (int k = 0; k < kQuad; ++k) {
          // A unit is 1, or NaN to spoil the total.
          block.push_back(AssignAll({own[k], peak, totals_[i]},
                                    {ElementOf(score, k), Max(peak, ElementOf(score, k)),
                                     totals_[i] * ElementOf(unit, k)}));
        }
      }
    }
    MergeRow(new_peaks, ExprKind::kMax, block);
    for (int i = 0; i < kQuad; ++i) {
      Rescale(i, new_peaks[i], block);
      for (const Expr& x : products[i]) {
        Append(block, {Assign(x, SoftmaxWeight(x, peaks_[i])), Assign(totals_[i], totals_[i] + x)});
      }
    }
  }

  // The branch also keeps ptxas from loading values early, for which there are no registers.
  Stmt Accumulate(const SlabSums& weights, const Vectors& values, const Expr& first_quad,
                  const Expr& slab, int half) const {
    const Operand& right = output_.right();
    SlabPart left;
    for (int i = 0; i < kQuad; ++i) {
      for (int k = 0; k < kQuad; ++k) {
        left[i][k] = Cast(right.value.type(), weights[i][half * kQuad + k]);
      }
    }
    Block block = {AssignAll(right.Locals("now"), output_.Load(right, values, first_quad + half))};
    Append(block, MultiplySlabs(left, right.Unpack(right.Locals("now")), sums_, lane_));
    return If(slab * kSlabWidth + half * kQuad < attention_.key.extent(), std::move(block));
  }

  void Finish(Block& block) {
    const auto allocate = [&] {
      return program_.Allocate(DType::kF32, warps_ * kSlabWidth, MemorySpace::kShared);
    };
    const Value peaks = allocate();
    const Value totals = allocate();
    const auto publish = [&](const Value& shared, const Tuple& locals) {
      const Expr offset = warp_ * kSlabWidth + lane_ / kQuad * kQuad + Lane(kQuad);
      Append(block, {If(Eq(lane_ % kQuad, 0), {Write(shared, {offset}, AsVector(locals))}),
                     Perform(kBlockBarrier)});
    };
    const auto over_warps = [&](const Value& shared, ExprKind kind, const Expr& row) {
      Expr merged = shared({row});
      for (int w = 1; w < warps_; ++w)
        merged = Apply(kind, {merged, shared({w * kSlabWidth + row})});
      return merged;
    };
    publish(peaks, peaks_);
    for (int i = 0; i < kQuad; ++i) {
      Rescale(i, over_warps(peaks, ExprKind::kMax, lane_ / kQuad * kQuad + i), block);
    }
    MergeRow(totals_, ExprKind::kAdd, block);
    publish(totals, totals_);

    const std::vector<Expr>& rows = attention_.scores.rows;
    const Expr total =
        over_warps(totals, ExprKind::kAdd, FlatOffset(Extents(rows), rows) % kSlabWidth);
    const std::vector<Store> stores =
        Placed(attention_.weighing.stores, Substituter({{attention_.total, total}}));
    output_.Finish(sums_, warps_, origin_, 0, 0, stores, program_, block);
  }

  const Attention& attention_;
  const SlabProduct scores_;
  const SlabProduct output_;
  const Expr key_slabs_;
  const int warps_;
  BlockProgram program_;
  const Expr warp_;
  const Expr lane_;
  Origin origin_;
  // Of the lane's four rows. Until the end, a total covers only the lane's own keys.
  Tuple peaks_;
  Tuple totals_;
  SlabSums sums_;
};

}  // namespace

std::optional<Launch> ScheduleAttention(const Kernel& kernel) {
  const std::optional<Attention> attention = Match(kernel);
  if (!attention) return std::nullopt;
  return AttentionTiles(*attention).Schedule();
}

}  // namespace weft::cuda
