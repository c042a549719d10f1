#include "ir/expr_node.h"

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace weft {
namespace {

using enum ExprKind;

bool IsInfinite(int64_t x) { return x == kMinusInfinity || x == kPlusInfinity; }

int64_t SaturatedSum(int64_t a, int64_t b, int64_t infinity) {
  if (a == infinity || b == infinity) return infinity;
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? kMinusInfinity : kPlusInfinity;
}

int64_t SaturatedProduct(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (!IsInfinite(a) && !IsInfinite(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? kPlusInfinity : kMinusInfinity;
}

int64_t FloorQuotient(int64_t a, int64_t b) { return IsInfinite(a) ? a : a / b - (a % b < 0); }

Bounds QuotientBounds(Bounds a, Bounds b) {
  if (b.lower < 1) return {std::min<int64_t>(a.lower, 0), std::max<int64_t>(a.upper, 0)};
  return {FloorQuotient(a.lower, a.lower < 0 ? b.lower : b.upper),
          FloorQuotient(a.upper, a.upper < 0 ? b.upper : b.lower)};
}

Bounds InferBounds(const ExprNode& node) {
  const Bounds widest = BoundsOf(node.type);
  // Values of u64 from 2^63 on have no place in Bounds.
  if (IsFloat(node.type) || node.type == DType::kU64) return widest;
  const auto of = [&](int i) { return node.operands[i].bounds(); };
  switch (node.kind) {
    case kConstant:
      return {node.constant.as_int(), node.constant.as_int()};
    case kSymbol:
      return {node.constant.as_int(), kMaxSymbolMagnitude};
    case kLane:
      return {0, node.lanes - 1};
    case kVar:
      if (node.operands.empty()) return widest;
      // An axis that may be empty must not vanish from an index, or the load could leave its loop.
      return {0, IsInfinite(of(0).upper) ? kPlusInfinity : std::max<int64_t>(of(0).upper - 1, 1)};
    case kCast:
      return of(0).lower >= widest.lower && of(0).upper <= widest.upper ? of(0) : widest;
    case kSelect:
      return {std::min(of(1).lower, of(2).lower), std::max(of(1).upper, of(2).upper)};
    case kMin:
      return {std::min(of(0).lower, of(1).lower), std::min(of(0).upper, of(1).upper)};
    case kMax:
      return {std::max(of(0).lower, of(1).lower), std::max(of(0).upper, of(1).upper)};
    case kFloorDiv:
      return QuotientBounds(of(0), of(1));
    case kFloorMod: {
      const int64_t upper = IsInfinite(of(1).upper) ? kPlusInfinity : of(1).upper - 1;
      return {0, std::max<int64_t>(0, of(0).lower >= 0 ? std::min(upper, of(0).upper) : upper)};
    }
    case kAdd:
    case kMul: {
      if (node.type != DType::kIndex) return widest;
      Bounds result = of(0);
      for (int i = 1; i < std::ssize(node.operands); ++i) {
        result = node.kind == kAdd ? result + of(i) : result * of(i);
      }
      return result;
    }
    default:
      return widest;
  }
}

// SplitMix64's finalizer over a running state: a bijection of `word` for each state.
uint64_t Mix(uint64_t state, uint64_t word) {
  uint64_t x = state * 0xD1342543DE82EF95 + word + 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

}  // namespace

Bounds BoundsOf(DType type) {
  if (IsFloat(type) || BitWidth(type) >= 64) return {kMinusInfinity, kPlusInfinity};
  return {Scalar::Lowest(type).as_int(), Scalar::Highest(type).as_int()};
}

Bounds operator+(Bounds a, Bounds b) {
  return {SaturatedSum(a.lower, b.lower, kMinusInfinity),
          SaturatedSum(a.upper, b.upper, kPlusInfinity)};
}

Bounds operator*(Bounds a, Bounds b) {
  const auto [lower, upper] =
      std::minmax({SaturatedProduct(a.lower, b.lower), SaturatedProduct(a.lower, b.upper),
                   SaturatedProduct(a.upper, b.lower), SaturatedProduct(a.upper, b.upper)});
  return {lower, upper};
}

Expr Seal(ExprNode node) {
  node.form_hash = 1;
  node.full_hash = node.buffer.defined() ? Mix(2, node.buffer.id()) : 3;
  const auto absorb = [&](uint64_t form, uint64_t full) {
    node.form_hash = Mix(node.form_hash, form);
    node.full_hash = Mix(node.full_hash, full);
  };
  node.has_checks = node.kind == kCheck;
  node.has_loads = node.kind == kCheck || node.kind == kLoad;
  node.has_vars = node.kind == kVar || node.kind == kLane || node.kind == kIntrinsic;
  for (const Expr& operand : node.operands) {
    if (!operand.defined()) InternalError("an operand of ", Name(node.kind), " is missing");
    const ExprNode& child = operand.node();
    absorb(child.form_hash, child.full_hash);
    node.height = std::max(node.height, child.height + 1);
    node.has_checks |= child.has_checks;
    node.has_loads |= child.has_loads;
    node.has_vars |= child.has_vars;
    if (node.kind != kFirstLane) node.lanes = std::max(node.lanes, child.lanes);
  }
  for (unsigned char letter : node.name) absorb(letter, letter);
  const uint64_t header = static_cast<uint64_t>(node.kind) | static_cast<uint64_t>(node.type) << 8 |
                          static_cast<uint64_t>(node.lanes) << 16 | node.name.size() << 32;
  absorb(header, header);
  absorb(node.constant.bits(), node.constant.bits());

  node.bounds = InferBounds(node);
  if (node.bounds.lower == node.bounds.upper && !IsInfinite(node.bounds.lower) &&
      node.kind != kConstant && !node.has_checks) {
    return Expr(Scalar::FromInt(node.type, node.bounds.lower));
  }
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr Seal(ExprKind kind, DType type, std::vector<Expr> operands) {
  return Seal({.kind = kind, .type = type, .operands = std::move(operands)});
}

bool Precedes(const Expr& a, const Expr& b) {
  const auto key = [](const ExprNode& node) {
    // Variables lead and constants trail, as people write them.
    const int rank = node.kind == kConstant ? 2 : !node.has_vars;
    return std::tuple<int, ExprKind, const std::string&, uint64_t, uint64_t>(
        rank, node.kind, node.name, node.form_hash, node.full_hash);
  };
  return key(a.node()) < key(b.node());
}

}  // namespace weft
