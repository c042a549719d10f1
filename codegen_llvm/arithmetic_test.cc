// Compiled arithmetic against Evaluate and Scalar::To, as scalars and as vectors.

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "base/error.h"
#include "base/tensor.h"
#include "codegen_llvm/test_program.h"
#include "gtest/gtest.h"

namespace weft::codegen {
namespace {

using enum DType;
using enum ExprKind;

constexpr DType kWideTypes[] = {kBool, kI8,  kU8,  kI16, kU16, kI32,
                                kU32,  kI64, kU64, kF32, kF64, kIndex};
constexpr DType kNarrowFloats[] = {kF16,    kBF16,       kF8E4M3FN, kF8E4M3FNUZ,
                                   kF8E5M2, kF8E5M2FNUZ, kF4E2M1,   kF8E8M0};
constexpr int kLanes = 8;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Column = std::vector<Scalar>;

DType Stored(DType type) { return type == kIndex ? kI64 : type; }

Column SpecialValues(DType type) {
  // Indices never overflow.
  if (type == kIndex) {
    Column values;
    for (int64_t n : {0, 1, -1, 2, 7, -7, 64, -(1 << 30), 1 << 30}) {
      values.push_back(Scalar::FromInt(type, n));
    }
    return values;
  }
  Column values = {Scalar::Lowest(type), Scalar::Highest(type), Scalar::FromBits(type, 1)};
  for (double x : {0.0, 0.5, 1.0, 2.0, 2.5, 3.0, 7.0, 8.0, 31.0, 32.0, 64.0, 300.0, 0x1p31, 0x1p32,
                   0x1p63, 0x1p64, kInfinity, std::nan("")}) {
    for (double sign : {1, -1}) values.push_back(Scalar::FromDouble(type, sign * x));
  }
  return values;
}

// Every pair of special values, then random ones.
std::vector<Column> Samples(DType type, int arity) {
  std::mt19937_64 random(static_cast<int>(type));
  const Column specials = SpecialValues(type);
  std::vector<Column> columns(arity);
  for (const Scalar a : specials) {
    for (const Scalar b : specials) {
      for (int i = 0; i < arity; ++i) columns[i].push_back(i == 0 ? a : b);
    }
  }
  for (Column& column : columns) {
    for (int i = 0; i < 600; ++i) {
      const double small = std::normal_distribution(0.0, i % 4 == 1 ? 1.0 : 30.0)(random);
      const bool any_bits = i % 2 == 0 && type != kIndex;
      column.push_back(any_bits ? Scalar::FromBits(type, random())
                                : Scalar::FromDouble(type, small));
    }
  }
  return columns;
}

// Functions of columns, each compiled as scalar and as vector code.
class Suite {
 public:
  using Build = std::function<Expr(const std::vector<Expr>&)>;
  using Verify = std::function<bool(std::span<const Scalar> operands, Scalar result)>;

  void Add(std::vector<Column> columns, const Build& build, Verify verify) {
    Case test{.columns = std::move(columns), .verify = std::move(verify)};
    for (Column& column : test.columns) {
      while (column.size() % kLanes != 0) column.push_back(column[0]);
    }
    const int64_t size = std::ssize(test.columns[0]);
    for (const Column& column : test.columns) {
      test.inputs.emplace_back(Type{Stored(column[0].type()), {size}});
    }
    Block body;
    for (int lanes : {1, kLanes}) {
      const Expr step = Axis("step", size / lanes);
      const Expr position = step * lanes + Lane(lanes);
      std::vector<Expr> operands;
      for (size_t i = 0; i < test.inputs.size(); ++i) {
        operands.push_back(Cast(test.columns[i][0].type(), test.inputs[i]({position})));
      }
      test.result = build(operands);
      test.outputs.emplace_back(Type{Stored(test.result.type()), {size}});
      body.push_back(For(step, {Write(test.outputs.back(), {position}, test.result)}));
    }
    program_.Add(std::move(body));
    cases_.push_back(std::move(test));
  }

  void Run() {
    for (const CpuMachine& machine : RunnableMachines()) {
      SCOPED_TRACE(machine.cpu);
      program_.Load(machine);
      for (int i = 0; i < std::ssize(cases_); ++i) Run(i);
    }
  }

 private:
  struct Case {
    std::vector<Column> columns;
    Verify verify;
    std::vector<Value> inputs;
    std::vector<Value> outputs;
    Expr result;
  };

  void Run(int number) {
    const Case& test = cases_[number];
    const int64_t size = std::ssize(test.columns[0]);
    TestProgram::Arguments arguments;
    std::vector<Tensor> tensors;
    for (const auto* buffers : {&test.inputs, &test.outputs}) {
      for (const Value& buffer : *buffers) {
        tensors.push_back(Tensor::Zeros(buffer.dtype(), {size}));
        arguments.buffers.emplace_back(buffer, tensors.back().data());
      }
    }
    for (size_t i = 0; i < test.columns.size(); ++i) {
      for (int64_t j = 0; j < size; ++j) tensors[i].Set(j, test.columns[i][j]);
    }
    program_.Run(number, arguments);
    for (int64_t j = 0; j < size; ++j) {
      Column operands;
      for (const Column& column : test.columns) operands.push_back(column[j]);
      for (const Tensor& output : std::span(tensors).last(2)) {
        const Scalar result = output.Get(j);
        // Integers narrower than a byte must be stored extended.
        const bool extended = BitWidth(result.type()) >= 8 || IsFloat(result.type()) ||
                              output.data<uint8_t>()[j] == result.bits();
        ASSERT_TRUE(extended && test.verify(operands, result))
            << test.result.ToString() << " of " << Name(operands[0].type()) << " "
            << operands[0].ToString() << ", " << operands.back().ToString() << " gave "
            << result.ToString();
      }
    }
  }

  TestProgram program_;
  std::vector<Case> cases_;
};

bool Same(Scalar a, Scalar b) {
  return a.bits() == b.bits() || (std::isnan(a.as_double()) && std::isnan(b.as_double()));
}

bool WithinUlps(Scalar actual, double exact, double ulps) {
  const Scalar rounded = Scalar::FromDouble(actual.type(), exact);
  if (!std::isfinite(rounded.as_double()) || exact == 0) return Same(actual, rounded);
  const double ulp = actual.type() == kF32 ? std::ldexp(1, std::max(std::ilogb(exact), -126) - 23)
                                           : std::ldexp(1, std::ilogb(exact) - 52);
  return std::fabs(actual.as_double() - exact) <= ulps * ulp;
}

// The bounds that math.h promises. The C library answers for the other functions.
bool IsAccurate(ExprKind kind, std::span<const Scalar> operands, Scalar result) {
  Column wide;
  for (const Scalar operand : operands) wide.push_back(operand.To(kF64));
  const double exact = Evaluate(kind, wide).as_double();
  if (result.type() == kF64) return WithinUlps(result, exact, 0);
  if (kind == kExp && exact < 1.7e-38 && result.bits() == 0) return true;
  return WithinUlps(result, exact, kind == kTanh || kind == kErf ? 7 : kind == kExp ? 3 : 2);
}

bool Agrees(ExprKind kind, std::span<const Scalar> operands, Scalar result) {
  if (kind >= kExp) return IsAccurate(kind, operands, result);
  const Scalar expected = Evaluate(kind, operands);
  if (kind == kFma) {
    // Without the instruction, the product is rounded too.
    const Scalar product = Evaluate(kMul, operands.first(2));
    if (Same(result, Evaluate(kAdd, Column{product, operands[2]}))) return true;
  }
  // Which of two zeros is the larger is left open.
  if ((kind == kMin || kind == kMax) && expected.as_double() == 0) return result.as_double() == 0;
  if ((kind == kFloorDiv || kind == kFloorMod) && operands[1].as_int() <= 0) return true;
  return Same(result, expected);
}

TEST(Arithmetic, EveryKindOnEveryType) {
  Suite suite;
  int count = 0;
  for (auto kind = kAdd; kind <= kLog1p; kind = static_cast<ExprKind>(static_cast<int>(kind) + 1)) {
    const int arity = kind == kFma ? 3 : kind == kNot || (kind >= kNeg && kind != kPow) ? 1 : 2;
    for (DType type : kWideTypes) {
      if (kind == kFma && !IsFloat(type)) continue;
      if (type == kIndex && (kind == kDiv || kind == kRem || kind == kShiftLeft)) continue;
      try {
        Apply(kind, std::vector(arity, Local("x", type)));
      } catch (const Error&) {
        continue;
      }
      suite.Add(
          Samples(type, arity), [&](const auto& x) { return Apply(kind, x); },
          [kind](auto x, Scalar result) { return Agrees(kind, x, result); });
      ++count;
    }
  }
  EXPECT_GT(count, 200);
  suite.Run();
}

TEST(Arithmetic, ConstantOperands) {
  Suite suite;
  const auto add = [&](ExprKind kind, Scalar constant) {
    suite.Add(
        Samples(constant.type(), 1),
        [&](const auto& x) { return Apply(kind, {x[0], Expr(constant)}); },
        [=](auto x, Scalar result) { return Agrees(kind, Column{x[0], constant}, result); });
  };
  for (ExprKind kind : {kMin, kMax, kPow}) {
    for (double constant : {2.0, 3.0, std::nan("")}) add(kind, Scalar::FromDouble(kF32, constant));
  }
  for (int constant : {8, 7}) {
    for (ExprKind kind : {kFloorDiv, kFloorMod}) add(kind, Scalar::FromInt(kIndex, constant));
  }
  suite.Run();
}

TEST(Arithmetic, BoundedIndicesUseFewerBits) {
  const auto formula = [](const Expr& a, const Expr& b) {
    const Expr x = Cast(kIndex, a);
    const Expr y = Cast(kIndex, b);
    return Select(x * 3 < y, (x * y * 100000) / 7, Min(x / (Abs(y) + 1), x % 5) - y);
  };
  Suite suite;
  suite.Add(
      Samples(kI16, 2), [&](const auto& x) { return formula(x[0], x[1]); },
      [&](auto x, Scalar result) {
        return formula(Expr(x[0]), Expr(x[1])).AsInt() == result.as_int();
      });
  suite.Run();
}

void AddCast(Suite& suite, Column values, DType to) {
  suite.Add(
      {std::move(values)}, [&](const auto& x) { return Cast(to, x[0]); },
      [to](auto x, Scalar result) { return Same(result, x[0].To(to)); });
}

TEST(Casts, BetweenTypes) {
  std::vector<DType> types(std::begin(kWideTypes), std::end(kWideTypes));
  types.insert(types.end(), {kI4, kU2, kF16, kF8E4M3FN});
  Suite suite;
  for (DType from : types) {
    for (DType to : types) AddCast(suite, Samples(from, 1)[0], to);
  }
  suite.Run();
}

// Rounding is monotonic, so testing both sides of every midpoint covers every input.
TEST(Casts, NarrowFloatsExhaustively) {
  Suite suite;
  for (DType type : kNarrowFloats) {
    Column all;
    Column wide = Samples(kF32, 1)[0];
    for (int bits = 0; bits < 1 << BitWidth(type); ++bits) {
      all.push_back(Scalar::FromBits(type, bits));
      const double value = all.back().as_double();
      const double step = value - Scalar::FromBits(type, bits - 1).as_double();
      for (double x : {value, value - step / 2, value + step / 2}) {
        const uint64_t middle = Scalar::FromDouble(kF32, x).bits();
        for (int ulps : {-1, 0, 1}) wide.push_back(Scalar::FromBits(kF32, middle + ulps));
      }
    }
    AddCast(suite, all, kF32);
    AddCast(suite, wide, type);
  }
  suite.Run();
}

TEST(Math, StaysWithinItsErrorBounds) {
  Column values;
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 65521) {
    values.push_back(Scalar::FromBits(kF32, bits));
  }
  for (double x = -105; x < 105; x += 0.00213) values.push_back(Scalar::FromDouble(kF32, x));
  for (int n = 1; n < 100000; n += 3) values.push_back(Scalar::FromDouble(kF32, n * M_PI_2));
  Suite suite;
  for (ExprKind kind : {kExp, kLog, kTanh, kErf, kSin, kCos}) {
    suite.Add(
        {values}, [&](const auto& x) { return Apply(kind, x); },
        [kind](auto x, Scalar result) {
          const double input = x[0].as_double();
          if ((kind == kTanh || kind == kErf) && std::fabs(input) > 10) {
            return result.as_double() == std::copysign(1, input);
          }
          if (kind == kExp && input < -88) return result.bits() == 0;
          return IsAccurate(kind, x, result);
        });
  }
  suite.Run();
}

}  // namespace
}  // namespace weft::codegen
