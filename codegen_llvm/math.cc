#include "codegen_llvm/math.h"

#include <initializer_list>
#include <iterator>
#include <limits>
#include <numbers>

// The coefficients minimize the largest relative error on each reduced range (Lawson's reweighted
// least squares), with the lowest one held at its exact value.

namespace weft::codegen {
namespace {

using Coefficients = std::initializer_list<double>;  // Lowest power first.

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The high part has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 355.0 / 512;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

Expr F32(double value) { return Constant(DType::kF32, value); }
Expr F64(double value) { return Constant(DType::kF64, value); }

Expr Polynomial(const Expr& x, Coefficients coefficients) {
  auto next = std::rbegin(coefficients);
  Expr sum = F32(*next++);
  while (next != std::rend(coefficients)) sum = Fma(sum, x, F32(*next++));
  return sum;
}

// exp(x) = 2^(n-1) * 2exp(r), with x = n ln 2 + r. Splitting off the factor 2 lets one scale cover
// both ends: it stays finite at n = 128, and at n = -126 its exponent field is that of zero, so
// that no step meets a denormal.
Expr InlineExp(const Expr& argument) {
  // Adding this leaves the rounded sum, and so the scale's exponent field, in the lowest bits.
  constexpr double kRounder = 0x1.8p23 + 126;
  const Expr x = Clamp(argument, F32(-87.3), F32(88.8));
  const Expr shifted = Fma(x, F32(std::numbers::log2e), F32(kRounder));
  const Expr n = shifted - F32(kRounder);
  const Expr r = Fma(n, F32(-kLn2Low), Fma(n, F32(-kLn2High), x));
  const Expr scale = Bitcast(DType::kF32, Bitcast(DType::kU32, shifted) << 23);
  return scale *
         Polynomial(r, {2, 1.999999404, 0.999982954, 0.333352744, 0.0837961956, 0.01658056676});
}

// log(x) = n ln 2 + log(1 + f), with 1 + f between the square roots of 1/2 and 2.
Expr InlineLog(const Expr& x) {
  constexpr int kRootHalfBits = 0x3f3504f3;
  const Expr denormal = x < F32(0x1p-126);
  const Expr bits = Bitcast(DType::kI32, Select(denormal, x * F32(0x1p23), x)) - kRootHalfBits;
  const Expr n = Cast(DType::kF32, bits >> 23) - Select(denormal, F32(23), F32(0));
  const Expr f = Bitcast(DType::kF32, (bits & 0x7fffff) + kRootHalfBits) - F32(1);
  const Expr tail = Polynomial(f, {-0.499999911, 0.333339512, -0.250017554, 0.199620724,
                                   -0.165705085, 0.149179757, -0.143075168, 0.0873482972});
  const Expr result = Fma(n, F32(kLn2High), Fma(f * f, tail, n * F32(kLn2Low)) + f);
  const Expr not_positive =
      Select(Eq(x, F32(0)), F32(-kInfinity), F32(std::numeric_limits<double>::quiet_NaN()));
  return Select(x > F32(0), Select(x < F32(kInfinity), result, x), not_positive);
}

// x P(x^2) / Q(x^2), for an odd function that tends to 1. The quotient is safely past 1 at `limit`,
// so that the last clamp makes the tails exact: GELU multiplies their error by x.
Expr OddSigmoid(const Expr& argument, double limit, Coefficients p, Coefficients q) {
  const Expr x = Clamp(argument, F32(-limit), F32(limit));
  return Clamp(x * Polynomial(x * x, p) / Polynomial(x * x, q), F32(-1), F32(1));
}

// sin(x + quarter_turns * pi/2). The reduction is in f64, where the high part of pi/2 times any
// multiple up to 2^20 is exact.
InlineMath InlineSine(const Expr& x, int quarter_turns) {
  constexpr double kHalfPiHigh = 0x1.921fb544p0;
  constexpr double kHalfPiLow = 0x1.0b4611a626331p-34;
  constexpr double kRounder = 0x1.8p23;
  const Expr shifted = Fma(x, F32(2 / std::numbers::pi), F32(kRounder));
  const Expr n = Cast(DType::kF64, shifted - F32(kRounder));
  const Expr r =
      Cast(DType::kF32, Fma(n, F64(-kHalfPiLow), Fma(n, F64(-kHalfPiHigh), Cast(DType::kF64, x))));
  const Expr square = r * r;
  const Expr sine = r * Polynomial(square, {1, -0.166666552, 0.0083321603, -0.000195152825});
  const Expr cosine = Polynomial(square, {1, -0.5, 0.0416666195, -0.0013886682, 2.43835657e-05});
  const Expr quadrant = Bitcast(DType::kU32, shifted) + quarter_turns;
  const Expr bits = Bitcast(DType::kU32, Select(Eq(quadrant & 1, 0), sine, cosine));
  return {Bitcast(DType::kF32, bits ^ ((quadrant & 2) << 30)), Abs(x) > F32(0x1p17)};
}

}  // namespace

std::optional<InlineMath> ExpandMath(const Expr& call) {
  if (call.type() != DType::kF32) return std::nullopt;
  const Expr& x = call.operand(0);
  switch (call.kind()) {
    case ExprKind::kExp:
      return InlineMath{InlineExp(x)};
    case ExprKind::kLog:
      return InlineMath{InlineLog(x)};
    case ExprKind::kTanh:
      return InlineMath{OddSigmoid(x, 9.7,
                                   {1, 0.133968383, 0.00351432129, 2.09161171e-05, 1.37794345e-08},
                                   {1, 0.467301637, 0.0259483662, 0.000331620831, 7.9504531e-07})};
    case ExprKind::kErf:
      return InlineMath{OddSigmoid(
          x, 4.2,
          {1.12837923, 0.189160332, 0.0526018068, 0.00371657428, 0.000284564216, 2.07041171e-06},
          {1, 0.500971973, 0.113610089, 0.014871045, 0.00115205999, 3.82844373e-05})};
    case ExprKind::kSin:
      return InlineSine(x, 0);
    case ExprKind::kCos:
      return InlineSine(x, 1);
    case ExprKind::kPow:
      if (call.operand(1) == F32(2)) return InlineMath{x * x};
      if (call.operand(1) == F32(3)) return InlineMath{x * x * x};
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace weft::codegen
