// Statistical tests of the random operators. Seeds are fixed, and each bound is about five standard
// deviations, so a correct generator passes with nearly any seed.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "compiler/session.h"
#include "gtest/gtest.h"
#include "importer/importer.h"

namespace weft {
namespace {

using Samples = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kCount = 100000;

class Model {
 public:
  explicit Model(const std::string& graph, int threads = 2, std::optional<uint64_t> seed = {}) {
    SessionOptions options;
    options.load.threads = threads;
    options.load.seed = seed;
    const std::string text = R"(<ir_version: 10, opset_import: ["" : 22]> g )" + graph;
    session_ =
        Session::Create(
            [=](const ImportOptions& import) { return ImportOnnxText(text, import).value(); },
            options)
            .value();
  }

  auto Call(const std::vector<HostValue>& inputs) const { return session_->Call(inputs); }

  Samples Draw(const std::vector<HostValue>& inputs = {}) const {
    const Tensor output = std::get<Tensor>(Call(inputs).value()[0]);
    Samples samples(output.size());
    for (int64_t i = 0; i < output.size(); ++i) samples[i] = output.Get(i).as_double();
    return samples;
  }

 private:
  std::unique_ptr<Session> session_;
};

// The Kolmogorov-Smirnov test.
void ExpectDistribution(Samples samples, const std::function<double(double)>& cumulative) {
  std::ranges::sort(samples);
  const auto count = static_cast<double>(samples.size());
  double largest_gap = 0;
  for (double rank = 0.5; const double x : samples) {
    largest_gap = std::max(largest_gap, std::abs(cumulative(x) - rank++ / count));
  }
  EXPECT_LT(largest_gap * std::sqrt(count), 2.7);
}

void ExpectFrequency(std::span<const double> samples, double value, double probability) {
  const auto count = static_cast<double>(samples.size());
  EXPECT_NEAR(static_cast<double>(std::ranges::count(samples, value)), count * probability,
              5 * std::sqrt(count * probability * (1 - probability)))
      << "for " << value;
}

// For samples that are uniform in [0, 1), with `b` shifted by `lag`.
void ExpectUncorrelated(const Samples& a, const Samples& b, size_t lag) {
  double sum = 0;
  for (size_t i = 0; i + lag < a.size(); ++i) sum += 12 * (a[i] - 0.5) * (b[i + lag] - 0.5);
  EXPECT_LT(std::abs(sum), 5 * std::sqrt(a.size())) << "at lag " << lag;
}

Tensor Filled(double value) {
  return Tensor::FromDoubles(DType::kF32, {kCount}, Samples(kCount, value));
}

constexpr char kUniform[] = "() => (float[?] y) { y = RandomUniform<shape=[100000], seed=1.0>() }";

TEST(RandomTest, UniformSamplesAreIndependentWithinAndAcrossCalls) {
  const Model model(kUniform);
  const Samples first = model.Draw();
  const Samples second = model.Draw();
  ExpectDistribution(first, [](double x) { return x; });
  for (const size_t lag : {1, 2, 16, 1024}) ExpectUncorrelated(first, first, lag);
  for (const size_t lag : {0, 1}) ExpectUncorrelated(second, first, lag);
}

TEST(RandomTest, OnlyTheSeedDecidesTheSamples) {
  const Samples expected = Model(kUniform, 1).Draw();
  EXPECT_TRUE(Model(kUniform, 3).Draw() == expected);
  ExpectUncorrelated(Model(kUniform, 1, 2).Draw(), expected, 0);
}

TEST(RandomTest, NarrowUniformSamplesNeverRoundUpToTheBound) {
  const Samples samples = Model(R"(() => (float16[?] y) {
    y = RandomUniform<shape=[100000], dtype=10, low=3.0, high=4.0, seed=1.0>() })")
                              .Draw();
  EXPECT_EQ(std::ranges::min(samples), 3);
  EXPECT_EQ(std::ranges::max(samples), 4 - 0x1p-9);
}

TEST(RandomTest, EqualNormalNodesAreIndependent) {
  const Model model(R"((float[n] x) => (float[n] y) {
    a = RandomNormalLike<mean=1.0, scale=3.0, seed=1.0>(x)
    b = RandomNormalLike<mean=1.0, scale=3.0, seed=1.0>(x)
    y = Add(a, b) })");
  ExpectDistribution(model.Draw({Filled(0)}), [](double x) { return std::erfc((2 - x) / 6) / 2; });
}

TEST(RandomTest, BernoulliGivesOnesWithItsProbability) {
  const Model model("(float[n] p) => (float[n] y) { y = Bernoulli<seed=1.0>(p) }");
  for (const double p : {0.0, 0.2, 1.0}) ExpectFrequency(model.Draw({Filled(p)}), 1, p);
}

TEST(RandomTest, DropoutScalesWhatItKeepsOnlyInTraining) {
  const Model model(
      "(float[n] x, float r, bool t) => (float[n] y) { y = Dropout<seed=1>(x, r, t) }");
  const auto inputs = [](double ratio, bool trains) {
    return std::vector<HostValue>{Filled(3), Tensor::FromDoubles(DType::kF32, {}, {ratio}),
                                  Tensor::FromInts(DType::kBool, {}, {trains})};
  };
  const Samples samples = model.Draw(inputs(0.75, true));
  ExpectFrequency(samples, 0, 0.75);
  ExpectFrequency(samples, 12, 0.25);
  ExpectFrequency(model.Draw(inputs(0.75, false)), 3, 1);
  EXPECT_FALSE(model.Call(inputs(1, true)).ok());
}

TEST(RandomTest, MultinomialFollowsTheSoftmaxOfEachRow) {
  const Model model(R"((double[n, c] x) => (int64[n, ?] y) {
    y = Multinomial<sample_size=100000, dtype=7, seed=1.0>(x) })");
  const Samples shares = {0, 0.1, 0, 0.9, 0, 0.4, 0.3, 0.15, 0.1, 0.05};
  Samples logits;
  for (const double share : shares) logits.push_back(1000 + std::log(share));
  const Samples samples = model.Draw({Tensor::FromDoubles(DType::kF64, {2, 5}, logits)});
  for (int i = 0; i < 10; ++i) {
    ExpectFrequency(std::span(samples).subspan(i / 5 * kCount, kCount), i % 5, shares[i]);
  }
  EXPECT_FALSE(
      model.Call({Tensor::FromDoubles(DType::kF64, {1, 2}, {-kInfinity, -kInfinity})}).ok());
}

}  // namespace
}  // namespace weft
