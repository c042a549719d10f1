#include "ir/algebra.h"

#include <cstdint>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "ir/expr.h"
#include "ir/traverse.h"
#include "ir/value.h"

namespace weft {
namespace {

using enum ExprKind;

#define EXPECT_SAME(a, b) EXPECT_EQ(Expr(a).ToString(), Expr(b).ToString())

TEST(Algebra, SumsOfProductsAreCanonical) {
  const Expr b = SizeSymbol("b");
  const Expr s = SizeSymbol("s");
  EXPECT_TRUE((b + s) * (b - s) == b * b - s * s);
  EXPECT_SAME(ExactQuotient(384 * b * s, 32 * s * b).value_or(-1), 12);
  EXPECT_SAME(ExactQuotient(b * (s + 1) * 6, s * 2 + 2).value_or(-1), 3 * b);
  EXPECT_FALSE(ExactQuotient(b + 1, b).has_value());
}

TEST(Algebra, ExtentsRemoveDivisions) {
  const Expr length = SizeSymbol("past") + SizeSymbol("new");
  const Expr head = Axis("h", 12);
  const Expr position = Axis("p", length);
  EXPECT_SAME((head * length + position) / length, head);
  EXPECT_SAME((head * length + position) % length, position);
  EXPECT_SAME((head * 16 + Lane(16)) % 64, head % 4 * 16 + Lane(16));
}

TEST(Algebra, ATileStaysInsideItsAxis) {
  const Expr n = SizeSymbol("n");
  const Expr tile = Axis("t", CeilDiv(n, 8));
  const Expr row = Axis("r", Min(8, n - tile * 8));
  EXPECT_TRUE(Proves(tile * 8 + row < n));
  EXPECT_TRUE(Proves(tile * 8 < n));
  EXPECT_FALSE(Proves(tile * 8 + 7 < n));
}

TEST(Algebra, FlatteningUndoesUnflattening) {
  const Shape shape = {SizeSymbol("b"), 12, SizeSymbol("s"), 64};
  const Expr offset = Axis("i", Product(shape));
  EXPECT_SAME(FlatOffset(shape, Unflatten(shape, offset)), offset);
}

TEST(Algebra, BroadcastingAgainstAClampedSizeIsEquality) {
  const Expr s = SizeSymbol("s");
  EXPECT_SAME(Eq(Min(s, 512), 1), Eq(s, 1));
  EXPECT_SAME(Select(Eq(s, 1), Min(s, 512), s), s);
}

TEST(Algebra, FloatsKeepTheirSpecialValues) {
  const Expr x = Local("x", DType::kF32);
  EXPECT_TRUE((x * 0).is(kMul));
  EXPECT_TRUE((x + 0).is(kAdd));
  EXPECT_TRUE(Eq(x, x).is(kEq));
  EXPECT_TRUE(Cast(DType::kF32, Cast(DType::kF16, x)).is(kCast));
}

// Builds random expressions beside their values at one point, computed with no simplification.
class RandomExprs {
 public:
  struct Sample {
    Expr expr;
    int64_t value;
  };

  explicit RandomExprs(int seed) : random_(seed) {
    const Sample n = Bind(SizeSymbol("n"), Pick(1, 9));
    const Sample m = Bind(SizeSymbol("m"), Pick(1, 5));
    divisors_ = {n, m, {n.expr + m.expr, n.value + m.value}, {n.expr * 4, n.value * 4}};
    for (int c : {1, 2, 3, 4, 8, 16}) divisors_.push_back({c, c});
    Bind(SignedSymbol("d"), Pick(-9, 9));
    for (const char* name : {"i", "j", "k"}) {
      const Sample extent = Divisor();
      Bind(Axis(name, extent.expr), Pick(0, extent.value - 1));
    }
  }

  Sample Make(int depth) {
    if (depth == 0) {
      const int64_t constant = Pick(-6, 6);
      return Pick(0, 4) == 0 ? Sample{constant, constant}
                             : leaves_[Pick(0, std::ssize(leaves_) - 1)];
    }
    const Sample a = Make(depth - 1);
    const Sample b = Make(static_cast<int>(Pick(0, depth - 1)));
    switch (Pick(0, 8)) {
        // clang-format off
      case 0: return Combine(kAdd, Combine(kMul, a, Divisor()), b);
      case 1: return Combine(kSub, a, b);
      case 2: return Combine(kMul, a, Make(0));
      case 3: return Combine(kFloorDiv, a, Divisor());
      case 4: return Combine(kFloorMod, a, Divisor());
      case 5: return Combine(kMin, a, b);
      case 6: return Combine(kMax, a, b);
      case 7: return Combine(kAdd, a, b);
      // clang-format on
      default: {
        const Sample condition = Combine(Pick(0, 1) == 0 ? kLt : kEq, a, Make(0));
        return {Select(condition.expr, b.expr, a.expr), condition.value != 0 ? b.value : a.value};
      }
    }
  }

  const Substitution& point() const { return point_; }

 private:
  int64_t Pick(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  Sample Divisor() { return divisors_[Pick(0, std::ssize(divisors_) - 1)]; }

  Sample Bind(const Expr& variable, int64_t value) {
    point_.emplace_back(variable, value);
    return leaves_.emplace_back(variable, value);
  }

  static Sample Combine(ExprKind kind, const Sample& a, const Sample& b) {
    const Scalar values[] = {Expr(a.value).constant(), Expr(b.value).constant()};
    return {Apply(kind, {a.expr, b.expr}), Evaluate(kind, values).as_int()};
  }

  std::mt19937 random_;
  std::vector<Sample> leaves_;
  std::vector<Sample> divisors_;
  Substitution point_;
};

TEST(Algebra, SimplificationKeepsValuesAndBoundsHold) {
  for (int seed = 0; seed < 10000; ++seed) {
    RandomExprs random(seed);
    const auto [expr, value] = random.Make(1 + seed % 4);
    ASSERT_EQ(Substitute(expr, random.point()).AsInt(), value) << seed << ": " << expr.ToString();
    ASSERT_LE(expr.bounds().lower, value) << seed;
    ASSERT_GE(expr.bounds().upper, value) << seed;
  }
}

}  // namespace
}  // namespace weft
