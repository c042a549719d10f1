#include "passes/use_integer_products.h"

#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/traverse.h"
#include "passes/dataflow.h"
#include "passes/products.h"

namespace weft {
namespace {

using enum DType;

// No more products of differences of bytes could overflow the sum.
constexpr int64_t kMostSteps = std::numeric_limits<int32_t>::max() / (255 * 255);
// The product of two such scales is a normal number, and stays finite times any sum.
constexpr double kSmallestScale = 1e-18;
constexpr double kLargestScale = 1e14;
constexpr double kSmallestDivisor = 1e-9;  // Nor does that product overflow over this.

// A number that is `steps` * `scale`.
struct Scaled {
  Expr steps;  // In [-255, 255].
  Expr scale;
};

bool IsOrdinaryScale(const Expr& x) {
  const auto is_ordinary = [](Scalar scale) {
    const double size = std::fabs(scale.as_double());
    return size >= kSmallestScale && size <= kLargestScale;
  };
  if (x.is(ExprKind::kConstant)) return is_ordinary(x.constant());
  const Tensor* scales = x.is(ExprKind::kLoad) ? x.buffer().constant() : nullptr;
  if (scales == nullptr) return false;
  for (int64_t i = 0; i < scales->size(); ++i) {
    if (!is_ordinary(scales->Get(i))) return false;
  }
  return true;
}

// The number of type `type` that the float `x` is.
std::optional<Expr> AsByte(const Expr& x, DType type) {
  if (x.is(ExprKind::kCast) && x.operand(0).type() == type) return x.operand(0);
  if (x.is(ExprKind::kConstant) && Cast(kF32, Cast(type, x)) == x) return Cast(type, x);
  return std::nullopt;
}

// Matches (byte - zero) * scale, of which the simplifier may have dropped the last two.
std::optional<Scaled> AsDequantization(const Expr& x) {
  const bool has_scale = x.is(ExprKind::kMul);
  const Expr scale = has_scale ? x.operand(1) : Constant(kF32, 1);
  const Expr& centred = has_scale ? x.operand(0) : x;
  const bool has_zero = centred.is(ExprKind::kSub);
  for (const DType type : {kU8, kI8}) {
    const auto byte = AsByte(has_zero ? centred.operand(0) : centred, type);
    const auto zero = AsByte(has_zero ? centred.operand(1) : Constant(kF32, 0), type);
    if (byte && zero && IsOrdinaryScale(scale)) {
      return Scaled{Cast(kI32, *byte) - Cast(kI32, *zero), scale};
    }
  }
  return std::nullopt;
}

// Follows a load back through views and padding, giving each a twin that moves the integers.
std::optional<Scaled> Trace(const Expr& load, Surroundings& around) {
  const Stage* map = around.MapBehind(load);
  if (map == nullptr) return std::nullopt;
  const Store& store = map->stores[0];
  const auto source =
      store.value.is(ExprKind::kLoad) ? Trace(store.value, around) : AsDequantization(store.value);
  // Where the mask is off, the scale's index may be out of range.
  if (!source || (!Proves(load.mask()) && source->scale.has_vars())) return std::nullopt;
  const Indices indices = FullIndices(load);
  Substitution place;
  for (size_t d = 0; d < indices.size(); ++d) place.emplace_back(store.indices[d], indices[d]);
  return Scaled{around.AddMap(store.indices, source->steps)(indices, load.mask()),
                Substitute(source->scale, place)};
}

using Buffers = absl::flat_hash_set<Value>;

// Leaves `stage` a Map that scales a new buffer of integer sums.
bool SumIntegers(Stage& stage, Surroundings& around, Buffers& all_sums) {
  const auto factors = AsSumOfProducts(stage);
  if (!factors || (*factors)[0].type() != kF32 ||
      Product(Extents(stage.inner_axes)).bounds().upper > kMostSteps) {
    return false;
  }
  const auto left = Trace((*factors)[0], around);
  const auto right = left ? Trace((*factors)[1], around) : std::nullopt;
  if (!right) return false;
  const Expr scale = left->scale * right->scale;
  if (VariesWith(scale, stage.inner_axes)) return false;
  const Accumulator& sum = stage.accumulators[0];
  const Expr state = Local(sum.state.name(), kI32);
  const Expr incoming = Local(sum.incoming.name(), kI32);
  const Value sums(Type{kI32, Extents(stage.axes)});
  all_sums.insert(sums);
  Stage integers = stage;
  integers.accumulators = {
      {state, incoming, Constant(kI32, 0), left->steps * right->steps, state + incoming}};
  integers.stores = {{sums, stage.axes, state}};
  around.Add(std::move(integers));
  const ExprMapper rescale = Substituter({{sum.state, Cast(kF32, sums(stage.axes)) * scale}});
  stage = {.axes = stage.axes, .stores = stage.stores};
  for (Store& store : stage.stores) MapExprs(store, rescale);
  return true;
}

// Divides the scale and the bias of integer sums by the scale that they are next quantized with,
// which takes a division out of every element.
class Requantizer {
 public:
  Requantizer(Stage& map, Surroundings& around, const Buffers& sums)
      : map_(map), around_(around), sums_(sums) {}

  bool Run() {
    if (PlainStore(map_) == nullptr || !IsInteger(map_.stores[0].value.type())) return false;
    Expr& value = map_.stores[0].value;
    for (const Expr& quotient : Collect(value, ExprKind::kDiv)) {
      divisor_ = quotient.operand(1);
      if (quotient.type() != kF32 || !divisor_.is(ExprKind::kConstant) ||
          !IsOrdinaryScale(divisor_) || !Proves(divisor_ > kSmallestDivisor)) {
        continue;
      }
      if (const auto divided = Divide(quotient.operand(0), kDeepestSearch)) {
        value = Substitute(value, {{quotient, *divided}});
        return true;
      }
    }
    return false;
  }

 private:
  static constexpr int kDeepestSearch = 10;

  std::optional<Expr> Divide(const Expr& x, int depth) {
    if (depth == 0) return std::nullopt;
    if (const Stage* map = around_.MapBehind(x)) return Divide(InlineLoad(*map, x), depth - 1);
    if (x.operands().size() != 2 || !IsFloat(x.operand(1).type()) ||
        !around_.IsWeight(x.operand(1)))
      return std::nullopt;
    const Expr& first = x.operand(0);
    std::optional<Expr> rest;
    if (x.is(ExprKind::kMul) && first.is(ExprKind::kCast) && first.operand(0).is(ExprKind::kLoad) &&
        sums_.contains(first.operand(0).buffer())) {
      rest = first;
    } else if (x.is(ExprKind::kAdd) || x.is(ExprKind::kMin) || x.is(ExprKind::kMax)) {
      rest = Divide(first, depth - 1);
    }
    if (!rest) return std::nullopt;
    const Expr part = x.operand(1) / divisor_;
    const Indices axes = UsedBy(part, map_.axes);
    return x.WithOperands({*rest, axes.empty() ? part : around_.AddMap(axes, part)(axes)});
  }

  Stage& map_;
  Surroundings& around_;
  const Buffers& sums_;
  Expr divisor_;
};

}  // namespace

void UseIntegerProducts(Function& function, const PassContext& /*context*/) {
  Buffers sums;
  Surroundings::Rewrite(function, [&](Stage& stage, Surroundings& around) {
    return SumIntegers(stage, around, sums);
  });
  if (sums.empty()) return;
  Surroundings::Rewrite(function, [&](Stage& stage, Surroundings& around) {
    return Requantizer(stage, around, sums).Run();
  });
}

}  // namespace weft
