#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/error.h"
#include "ir/expr.h"

namespace weft {
namespace {

using enum ExprKind;

Scalar Bool(bool value) { return Scalar::FromInt(DType::kBool, value); }

double EvaluateFloat(ExprKind kind, double a, double b) {
  switch (kind) {
      // clang-format off
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kRem: return std::fmod(a, b);
    case kMin: return std::isnan(a) || a < b ? a : b;
    case kMax: return std::isnan(a) || a > b ? a : b;
    case kNeg: return -a;
    case kAbs: return std::fabs(a);
    case kSqrt: return std::sqrt(a);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::nearbyint(a);
    case kExp: return std::exp(a);
    case kLog: return std::log(a);
    case kTanh: return std::tanh(a);
    case kErf: return std::erf(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kPow: return std::pow(a, b);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kAsinh: return std::asinh(a);
    case kAcosh: return std::acosh(a);
    case kAtanh: return std::atanh(a);
    case kExpm1: return std::expm1(a);
    case kLog1p: return std::log1p(a);
    default: InternalError(Name(kind), " does not take floats");
      // clang-format on
  }
}

// 128 bits hold every value of both signednesses, and the caller wraps the result.
__int128 EvaluateInteger(ExprKind kind, DType type, __int128 a, __int128 b) {
  const bool shifts_out = b < 0 || b >= BitWidth(type);
  switch (kind) {
      // clang-format off
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    case kDiv: return b == 0 ? 0 : a / b;
    case kRem: return b == 0 ? 0 : a % b;
    case kFloorDiv: return b <= 0 ? 0 : a / b - (a % b < 0);
    case kFloorMod: return b <= 0 ? 0 : (a % b + b) % b;
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kNot: return type == DType::kBool ? a == 0 : ~a;
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return shifts_out ? 0 : static_cast<uint64_t>(a) << b;
    case kShiftRight: return shifts_out ? -(a < 0) : a >> b;
    case kNeg: return -a;
    case kAbs: return a < 0 ? -a : a;
    default: InternalError(Name(kind), " does not take integers");
      // clang-format on
  }
}

__int128 Widen(Scalar x) {
  if (x.type() == DType::kU64) return static_cast<uint64_t>(x.as_int());
  return x.as_int();
}

template <typename T>
Scalar Compare(ExprKind kind, T a, T b) {
  if (kind == kEq) return Bool(a == b);
  return Bool(kind == kLt ? a < b : a <= b);
}

}  // namespace

Scalar Evaluate(ExprKind kind, std::span<const Scalar> operands) {
  if (kind == kSelect) return operands[operands[0].as_int() != 0 ? 1 : 2];
  const Scalar a = operands[0];
  const Scalar b = operands[operands.size() > 1];
  const DType type = a.type();
  const bool compares = kind == kEq || kind == kLt || kind == kLe;
  if (IsFloat(type)) {
    if (compares) return Compare(kind, a.as_double(), b.as_double());
    return Scalar::FromDouble(
        type, kind == kFma ? std::fma(a.as_double(), b.as_double(), operands[2].as_double())
                           : EvaluateFloat(kind, a.as_double(), b.as_double()));
  }
  if (compares) return Compare(kind, Widen(a), Widen(b));
  __int128 result = Widen(a);
  size_t next = 1;
  do {  // Index sums and products have any number of operands.
    const Scalar operand = operands[std::min(next, operands.size() - 1)];
    result = static_cast<int64_t>(EvaluateInteger(kind, type, result, Widen(operand)));
  } while (++next < operands.size());
  return Scalar::FromInt(type, static_cast<int64_t>(result));
}

}  // namespace weft
