#include "passes/winograd_algorithms.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>

namespace weft::winograd {
namespace {

// From the points 0, 1, -1 and infinity.
constexpr Algorithm kTwoOutputs = {
    2, [](const Line& d) { return Line{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; },
    [](const Line& g) {
      return Line{g[0], (g[0] + g[2] + g[1]) / 2, (g[0] + g[2] - g[1]) / 2, g[2]};
    },
    [](const Line& m) { return Line{m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }};

// From the points 0, kA, -kA, kB, -kB and infinity, which round less than the usual 1 and 2.
// Opposite points share their even and odd parts.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kA2 = kA * kA;
constexpr double kB2 = kB * kB;
constexpr Algorithm kFourOutputs = {
    4,
    [](const Line& d) {
      const Expr even_a = d[4] - d[2] * kB2;
      const Expr odd_a = d[3] - d[1] * kB2;
      const Expr even_b = d[4] - d[2] * kA2;
      const Expr odd_b = d[3] - d[1] * kA2;
      return Line{even_a - (d[2] - d[0] * kB2) * kA2,
                  even_a + odd_a * kA,
                  even_a - odd_a * kA,
                  even_b + odd_b * kB,
                  even_b - odd_b * kB,
                  d[5] - d[3] * kB2 - odd_a * kA2};
    },
    [](const Line& g) {
      const auto at = [&](double x, double other) {
        return (g[0] + g[2] * (x * x) + g[1] * x) / (2 * x * x * (x * x - other * other));
      };
      return Line{g[0] / (kA2 * kB2), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), g[2]};
    },
    [](const Line& m) {
      const Expr even_a = m[1] + m[2];
      const Expr odd_a = (m[1] - m[2]) * kA;
      const Expr even_b = m[3] + m[4];
      const Expr odd_b = (m[3] - m[4]) * kB;
      return Line{m[0] + even_a + even_b, odd_a + odd_b, even_a * kA2 + even_b * kB2,
                  m[5] + odd_a * kA2 + odd_b * kB2};
    }};

constexpr Algorithm kTwoIntegers = {
    2, kTwoOutputs.input,
    [](const Line& g) { return Line{g[0] * 2, g[0] + g[2] + g[1], g[0] + g[2] - g[1], g[2] * 2}; },
    kTwoOutputs.output, 2 * 2};

// From the points 0, 1, -1, 2, -2 and infinity.
constexpr Algorithm kFourIntegers = {
    4,
    [](const Line& d) {
      const Expr even_1 = d[4] - d[2] * 4;
      const Expr odd_1 = d[3] - d[1] * 4;
      const Expr even_2 = d[4] - d[2];
      const Expr odd_2 = (d[3] - d[1]) * 2;
      return Line{even_2 + (d[0] - d[2]) * 4,
                  even_1 + odd_1,
                  even_1 - odd_1,
                  even_2 + odd_2,
                  even_2 - odd_2,
                  d[5] - d[3] - odd_2 * 2};
    },
    [](const Line& g) {
      const auto at = [&](int x) { return g[0] + g[1] * x + g[2] * (x * x); };
      return Line{g[0] * 6, at(1) * -4, at(-1) * -4, at(2), at(-2), g[2] * 6};
    },
    [](const Line& m) {
      const Expr even_1 = m[1] + m[2];
      const Expr odd_1 = m[1] - m[2];
      const Expr even_2 = m[3] + m[4];
      const Expr odd_2 = (m[3] - m[4]) * 2;
      return Line{m[0] + even_1 + even_2, odd_1 + odd_2, even_1 + even_2 * 4,
                  odd_1 + (m[5] + odd_2) * 4};
    },
    24 * 24};

// The most by which `transform`, along both axes of a square of `size`, multiplies a magnitude.
int64_t Gain(Line (*transform)(const Line&), int size) {
  std::vector<int64_t> totals;
  for (int i = 0; i < size; ++i) {
    Line unit(size, 0);
    unit[i] = 1;
    const Line response = transform(unit);
    totals.resize(response.size());
    for (size_t k = 0; k < totals.size(); ++k)
      totals[k] += std::abs(response[k].constant().as_int());
  }
  return std::ranges::max(totals) * std::ranges::max(totals);
}

}  // namespace

// The odd factor has an inverse modulo 2^32, so only the power of two takes room in an i32.
Expr Algorithm::DivideByMultiple(const Expr& result) const {
  if (multiple == 1) return result;
  const int twos = std::countr_zero(static_cast<uint64_t>(multiple));
  const auto odd = static_cast<uint32_t>(multiple >> twos);
  uint32_t inverse = 1;
  while (inverse * odd != 1) inverse *= 2 - odd * inverse;
  return (result * static_cast<int32_t>(inverse)) >> twos;
}

std::vector<Algorithm> ForFloats() { return {kTwoOutputs, kFourOutputs}; }

std::vector<Algorithm> ForIntegers(int64_t input, int64_t weight, int64_t result) {
  std::vector<Algorithm> exact = {kTwoIntegers, kFourIntegers};
  std::erase_if(exact, [&](const Algorithm& algorithm) {
    const int64_t power_of_two = algorithm.multiple & -algorithm.multiple;
    return std::max(input * Gain(algorithm.input, algorithm.inputs()),
                    weight * Gain(algorithm.filter, 3)) > std::numeric_limits<int16_t>::max() ||
           result > std::numeric_limits<int32_t>::max() / power_of_two;
  });
  return exact;
}

}  // namespace weft::winograd
