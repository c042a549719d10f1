#include "ops/fourier.h"

#include <bit>
#include <functional>
#include <numbers>

#include "ir/stmt.h"
#include "ops/definition.h"
#include "ops/indexing.h"

namespace weft::ops {
namespace {

struct Complex {
  Expr real;
  Expr imaginary;

  Complex Conjugate() const { return {real, -imaginary}; }
  // Member `part` of the pair in which tensors hold it.
  Expr Part(const Expr& part) const { return Select(Eq(part, 0), real, imaginary); }
  Complex operator*(const Complex& other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

// Element `i` of a tensor whose last axis holds one or both parts. It is zero unless `mask`.
Complex LoadComplex(const Value& x, const Indices& i, const Expr& mask = true) {
  return {Widen(x(Join({i, {0}}), mask)), Widen(x(Join({i, {1}}), mask & (x.dim(-1) > 1)))};
}

// exp(-2 pi i * numerator / denominator)
Complex Root(DType type, const Expr& numerator, const Expr& denominator) {
  const Expr angle = -2 * std::numbers::pi * Cast(DType::kF64, numerator % denominator) /
                     Cast(DType::kF64, denominator);
  return {Cast(type, Apply(ExprKind::kCos, {angle})), Cast(type, Apply(ExprKind::kSin, {angle}))};
}

// Signals of one length. Each is picked by an index into `rows`.
struct Signals {
  DType type;
  Shape rows;
  Expr length;
  std::function<Complex(const Indices& row, const Expr& time)> sample;
  bool is_real = false;
};

// All transforms give a tensor of [rows..., frequency, part].

Value TransformByMatrix(Builder& b, const Signals& x, const Expr& bins) {
  // The shortest are cheap enough in f64, where frequencies that cancel leave no visible residue.
  const DType type = Proves(x.length <= 16) ? DType::kF64 : x.type;
  const Shape inner = {x.length, x.is_real ? 1 : 2};
  const Value matrix = b.Map(Join({inner, {bins, 2}}), [&](const Indices& i) {
    const Complex root = Root(type, i[0] * i[2], x.length);
    return Select(Eq(i[1], 0), root.Part(i[3]), Complex{-root.imaginary, root.real}.Part(i[3]));
  });
  return b.Contract(
      Join({x.rows, {bins, 2}}), inner,
      [&](const Indices& i, const Indices& r) {
        return Cast(type, x.sample(Before(i, -2), r[0]).Part(r[1]));
      },
      [&](const Indices& i, const Indices& r) { return matrix(Join({r, From(i, -2)})); });
}

// Stockham's radix-2 algorithm. Each pass joins pairs of transforms of length `span`, moving them
// to the other half of the temporary, so that no bit reversal is needed.
Value TransformPowerOfTwo(Builder& b, const Signals& x, const Value& roots) {
  const Expr pairs = x.length / 2;
  return b.Serial(
      x.rows, {{x.type, Join({x.rows, {x.length, 2}})}}, {{x.type, {2, x.length, 2}}},
      [&](const Indices& row, const Values& outputs, const Values& temporaries) {
        const Value& work = temporaries[0];
        const auto stores = [](const Value& to, const Indices& i, const Complex& z) {
          return std::vector<Store>{{to, Join({i, {0}}), z.real},
                                    {to, Join({i, {1}}), z.imaginary}};
        };
        const Expr half = Local("half", DType::kIndex);
        const Expr span = Local("span", DType::kIndex);
        const Expr groups = Local("groups", DType::kIndex);
        const Expr group = Axis("group", groups);
        const Expr k = Axis("k", span);
        const Complex even = LoadComplex(work, {half, group * span + k});
        const Complex odd =
            LoadComplex(work, {half, group * span + k + pairs}) * LoadComplex(roots, {k * groups});
        const Expr low = 2 * group * span + k;
        std::vector<Store> butterfly =
            stores(work, {1 - half, low}, {even.real + odd.real, even.imaginary + odd.imaginary});
        for (const Store& store : stores(work, {1 - half, low + span},
                                         {even.real - odd.real, even.imaginary - odd.imaginary})) {
          butterfly.push_back(store);
        }
        const Expr t = Axis("t", x.length);
        return Block{
            For(t, {WriteAll(stores(work, {0, t}, x.sample(row, t)))}),
            AssignAll({half, span, groups}, {0, 1, pairs}),
            While(groups > 0, {For(group, {For(k, {WriteAll(butterfly)})}),
                               AssignAll({half, span, groups}, {1 - half, 2 * span, groups / 2})}),
            For(t, {WriteAll(stores(outputs[0], Join({row, {t}}), LoadComplex(work, {half, t})))})};
      })[0];
}

// `n` if that is a power of two, and otherwise the first one that holds 2n - 1 elements.
Expr PaddedLength(Builder& b, const Expr& n) {
  constexpr int kPowers = 48;
  const Value length =
      b.Reduce({}, {kPowers}, ExprKind::kMin, [&](const Indices&, const Indices& r) {
        const Expr power = Constant(DType::kI64, 1) << Cast(DType::kI64, r[0]);
        const Expr wanted = Cast(DType::kI64, n);
        return Select(Eq(power, wanted) | (power >= 2 * wanted - 1), power, int64_t{1} << kPowers);
      });
  return ReadSize(b, length, "a count");
}

// Bluestein's algorithm writes a transform of any length as a convolution with a chirp, which
// three transforms of a power of two compute. If the length turns out to be a power of two itself,
// the first of them is the answer and the others have no rows.
Value TransformAnyLength(Builder& b, const Signals& x, const Expr& bins) {
  const Expr n = x.length;
  const Expr m = PaddedLength(b, n);
  const Expr convolves = Ne(m, n);
  const Value roots =
      b.Map({m / 2, 2}, [&](const Indices& i) { return Root(x.type, i[0], m).Part(i[1]); });
  const Value chirp = b.Map({Select(convolves, n, 0), 2}, [&](const Indices& i) {
    return Root(x.type, i[0] * i[0], 2 * n).Part(i[1]);
  });
  const auto transform = [&](const Shape& rows, const decltype(x.sample)& sample) {
    return TransformPowerOfTwo(b, {x.type, rows, m, sample}, roots);
  };
  const Value spectrum = transform(x.rows, [&](const Indices& row, const Expr& t) {
    const Complex sample = x.sample(row, Min(t, n - 1));
    const Complex chirped = sample * LoadComplex(chirp, {t}, convolves & (t < n));
    return Complex{Select(convolves, chirped.real, sample.real),
                   Select(convolves, chirped.imaginary, sample.imaginary)};
  });
  if (Proves(!convolves)) return spectrum;
  const Expr once = Select(convolves, 1, 0);
  const Value filter = transform({once}, [&](const Indices&, const Expr& t) {
    return LoadComplex(chirp, {Min(t, m - t)}, Min(t, m - t) < n).Conjugate();
  });
  const Value convolved = transform(Join({{once}, x.rows}), [&](const Indices& row, const Expr& t) {
    return (LoadComplex(spectrum, Join({From(row, 1), {t}})) * LoadComplex(filter, {row[0], t}))
        .Conjugate();
  });
  return b.Map(Join({x.rows, {bins, 2}}), [&](const Indices& i) {
    const Complex bin = LoadComplex(convolved, Join({{0}, Before(i, -1)}), convolves).Conjugate() *
                        LoadComplex(chirp, {i[i.size() - 2]}, convolves);
    return Select(convolves, bin.Part(i.back()) / Cast(x.type, m), spectrum(i));
  });
}

// At least the first `bins` frequencies.
Value Transform(Builder& b, const Signals& x, const Expr& bins) {
  b.Require(x.length > 0, "a transform cannot have length {}", {x.length});
  // Up to these lengths, a vectorized matrix product beats the fast transform.
  constexpr int64_t kShortPowerOfTwo = 64;
  constexpr int64_t kShort = 512;
  const auto n = x.length.AsInt();
  // An unknown length may turn out to be one of the shortest, and should be as accurate.
  if (!n) {
    const auto sample = [&](const Indices& row, const Expr& time) {
      const Complex z = x.sample(row, time);
      return Complex{Cast(DType::kF64, z.real), Cast(DType::kF64, z.imaginary)};
    };
    return TransformAnyLength(b, {DType::kF64, x.rows, x.length, sample}, bins);
  }
  const bool is_short =
      *n <= (std::has_single_bit(static_cast<uint64_t>(*n)) ? kShortPowerOfTwo : kShort);
  return is_short ? TransformByMatrix(b, x, bins) : TransformAnyLength(b, x, bins);
}

void RequireSignal(Builder& b, const Value& x) {
  RequireRankAtLeast(x, 2, "the signal");
  RequireFloat(x, "the signal");
  b.Require(Eq(x.dim(-1), 1) | Eq(x.dim(-1), 2), "the last dimension must be 1 or 2, not {}",
            {x.dim(-1)});
}

Value Dft(Builder& b, const OperatorCall& call) {
  const Value& input = call.input(0);
  RequireSignal(b, input);
  const Expr axis =
      Axes(b, {call.has_input(2) ? ReadIndex(b, call.input(2), "the axis") : -2}, input.rank())[0];
  b.Require(axis < input.rank() - 1, "the last axis holds the parts of a number, not a signal");
  const Shape around = AroundAxis(b, Before(input.shape(), -1), axis);
  const Value x = Reshaped(b, input, Join({around, {input.dim(-1)}}));
  const bool inverts = Flag(call, "inverse");
  const bool is_one_sided = Flag(call, "onesided");
  const bool gives_real = inverts && is_one_sided;
  const Expr n = b.AsDimension(call.has_input(1) ? ReadIndex(b, call.input(1), "the length")
                               : gives_real      ? 2 * (x.dim(1) - 1)
                                                 : x.dim(1));
  const Expr bins = is_one_sided && !inverts ? n / 2 + 1 : n;
  // The inverse is the conjugate of the transform of the conjugate.
  const auto sample = [&](const Indices& row, const Expr& t) {
    const Expr is_mirrored = Expr(gives_real) & (t > n / 2);
    const Expr source = Select(is_mirrored, n - t, t);
    const Complex z = LoadComplex(x, {row[0], source, row[1]}, source < x.dim(1));
    return Complex{z.real, inverts ? Select(is_mirrored, z.imaginary, -z.imaginary) : z.imaginary};
  };
  const DType type = ComputeType(x.dtype());
  const Value spectrum =
      Transform(b, {type, {x.dim(0), x.dim(2)}, n, sample, x.dim(3).AsInt() == 1}, bins);
  const Expr parts = gives_real ? 1 : 2;
  const Value result = b.Map({x.dim(0), bins, x.dim(2), parts}, [&](const Indices& i) {
    const Expr part = Cast(type, spectrum({i[0], i[2], i[1], i[3]}));
    return Cast(x.dtype(), inverts ? Select(Eq(i[3], 0), part, -part) / Cast(type, n) : part);
  });
  Shape shape;
  for (int k = 0; k < input.rank() - 1; ++k) {
    shape.push_back(b.AsDimension(Select(Eq(axis, k), bins, input.dim(k))));
  }
  return Reshaped(b, result, Join({shape, {parts}}));
}

Value Stft(Builder& b, const OperatorCall& call) {
  // PyTorch leaves out the axis of parts.
  const Value x = call.input(0).rank() == 2
                      ? Reshaped(b, call.input(0), Join({call.input(0).shape(), {1}}))
                      : call.input(0);
  RequireRank(x, 3, "the signal");
  RequireSignal(b, x);
  const Expr step = ReadIndex(b, call.input(1), "the frame step");
  b.Require(step > 0, "the frame step must be positive, not {}", {step});
  Expr n = call.has_input(3) ? ReadSize(b, call.input(3), "the frame length") : x.dim(1);
  if (call.has_input(2)) {
    CommonType({x, call.input(2)});
    RequireRank(call.input(2), 1, "the window");
    const Expr& width = call.input(2).dim(0);
    n = call.has_input(3) ? b.RequireEqual(n, width, "the lengths of the frame and the window")
                          : width;
  }
  b.Require(n <= x.dim(1), "a frame of {} does not fit a signal of {}", {n, x.dim(1)});
  const Shape rows = {x.dim(0), b.AsDimension((x.dim(1) - n) / Max(step, 1) + 1)};
  const Expr bins = Flag(call, "onesided", true) ? n / 2 + 1 : n;
  const auto sample = [&](const Indices& row, const Expr& t) {
    const Complex z = LoadComplex(x, {row[0], row[1] * step + t});
    const Expr weight = call.has_input(2) ? Widen(call.input(2)({t})) : 1;
    return Complex{z.real * weight, z.imaginary * weight};
  };
  const Value spectrum =
      Transform(b, {ComputeType(x.dtype()), rows, n, sample, x.dim(2).AsInt() == 1}, bins);
  return b.Map(Join({rows, {bins, 2}}),
               [&](const Indices& i) { return Cast(x.dtype(), spectrum(i)); });
}

// Triangular filters whose corners are evenly spaced in mels, which are linear in
// log(1 + hertz / 700).
Value MelWeightMatrix(Builder& b, const OperatorCall& call) {
  constexpr double kBreakHertz = 700;
  const Expr filters = ReadSize(b, call.input(0), "the number of mel bins");
  const Expr length = ReadSize(b, call.input(1), "the length");
  const auto real = [&](int i) {
    return Cast(DType::kF64, OnlyElement(b, call.input(i), "a frequency"));
  };
  const Expr low = Log(1 + real(3) / kBreakHertz);
  const Expr step = (Log(1 + real(4) / kBreakHertz) - low) / Cast(DType::kF64, filters + 2);
  const Value corners = b.Map({filters + 2}, [&](const Indices& i) {
    const Expr hertz = kBreakHertz * (Exp(low + Cast(DType::kF64, i[0]) * step) - 1);
    return Floor(Cast(DType::kF64, length + 1) * hertz / real(2));
  });
  return b.Map({length / 2 + 1, filters}, [&](const Indices& i) {
    const Expr bin = Cast(DType::kF64, i[0]);
    const Expr peak = corners({i[1] + 1});
    const Expr foot = Select(bin < peak, corners({i[1]}), corners({i[1] + 2}));
    const Expr weight =
        Select(Eq(bin, peak), 1, Select(Eq(foot, peak), 0, Max((bin - foot) / (peak - foot), 0)));
    return Cast(TypeAttribute(call, "output_datatype", DType::kF32), weight);
  });
}

}  // namespace

Registry FourierOperators() {
  return {
      {"DFT", Define({"inverse", "onesided"}, Dft)},
      {"MelWeightMatrix", Define({"output_datatype"}, MelWeightMatrix)},
      {"STFT", Define({"onesided"}, Stft)},
  };
}

}  // namespace weft::ops
