#include <cstdlib>
#include <set>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ops/standard.h"
#include "tools/fuzz/check.h"
#include "tools/fuzz/recipes.h"
#include "tools/fuzz/reference.h"
#include "tools/fuzz/shrink.h"
#include "tools/fuzz/standard_calls.h"

namespace weft::fuzz {
namespace {

TEST(GenerateTest, DependsOnTheSeedAndVariesSizes) {
  EXPECT_EQ(ToOnnxText(Generate(1, 12)), ToOnnxText(Generate(1, 12)));
  int with_other_sizes = 0;
  for (int seed = 0; seed < 50; ++seed) with_other_sizes += Generate(seed, 12).data_sets.size() > 1;
  EXPECT_GT(with_other_sizes, 10);
}

TEST(GenerateTest, ReachesTheWholeRegistry) {
  std::set<std::string> missing = {"If", "Loop", "Scan", "SequenceMap"};
  for (const auto& [name, definition] : StandardOperators()) missing.insert(name);
  // No model names this one. The pass spread_sorts makes it of a TopK that is compiled for a GPU.
  EXPECT_EQ(missing.erase("weft.TopKByMerging"), 1);
  for (int seed = 0; seed < 20'000 && !missing.empty(); ++seed) {
    for (const Call& node : NodesOf(Generate(seed, 1))) missing.erase(node.op);
  }
  EXPECT_THAT(missing, testing::IsEmpty());
}

TEST(ReferenceTest, RefusesWhatRoundingCouldChange) {
  Reference reference;
  reference.Define("x", Tensor::FromDoubles(DType::kF32, {2}, {4, 9}));
  EXPECT_TRUE(reference.Evaluate({"Floor", "", {"x"}, {"exact"}}, {}));
  EXPECT_TRUE(reference.Evaluate({"Sqrt", "", {"x"}, {"root"}}, {}));
  EXPECT_EQ(reference.values().at("root").Get(1).as_double(), 3);
  EXPECT_FALSE(reference.Evaluate({"Floor", "", {"root"}, {"unstable"}}, {}));
  EXPECT_FALSE(reference.Evaluate({"Transpose", "perm = [1]", {"x"}, {"invalid"}}, {}));
}

TEST(ReferenceTest, RefusesATieOnlyIfAConstantIsInexact) {
  Reference reference;
  reference.Define("x", Tensor::FromDoubles(DType::kF32, {}, {5}));
  reference.Define("scale", Tensor::FromDoubles(DType::kF32, {}, {2}));
  const Call quantize = {"QuantizeLinear", "", {"x", "scale"}, {"y"}};
  EXPECT_TRUE(reference.Evaluate(quantize, {"scale"}));
  reference.Blur("scale");
  EXPECT_FALSE(reference.Evaluate(quantize, {"scale"}));
}

TEST(ShrinkTest, IsolatesAPlantedMiscompilation) {
  Reference reference;
  reference.Define("x", Tensor::FromDoubles(DType::kF32, {3}, {1, -2, 3}));
  TestCase test{{{"Abs", "", {"x"}, {"a"}},
                 {"Neg", "", {"a"}, {"b"}},
                 {"Add", "", {"b", "x"}, {"c"}},
                 {"Exp", "", {"x"}, {"d"}}},
                {"d", "c"}};
  for (const Call& call : test.calls) ASSERT_TRUE(reference.Evaluate(call, {}));
  test.dimension_names["x"] = {"n"};
  test.data_sets = {reference.values()};
  EXPECT_EQ(FindFailure({test}, {}), std::nullopt);

  const auto fails = [](TestCase candidate) {
    for (Call& call : candidate.calls) {
      if (call.op == "Neg") call.op = "Identity";
    }
    return FindFailure({candidate}, {}).has_value();
  };
  ASSERT_TRUE(fails(test));
  EXPECT_TRUE(ToOnnxText(Shrink(test, fails))
                  .ends_with("(float[3] a) => (float[] b)\n{\n  b = Neg (a)\n}\n"));
}

TEST(StandardCallsTest, CutsOutWhatOnnxDoesNotDefine) {
  Reference reference;
  reference.Define("x", Tensor::FromInts(DType::kI8, {2}, {1, -2}));
  TestCase test{{{"Abs", "", {"x"}, {"a"}},
                 {"ReduceSum", "", {"a"}, {"b"}},
                 {"Neg", "", {"b"}, {"c"}},
                 {"stop_hoisting", "", {"c"}, {"d"}}},
                {"d"}};
  for (const Call& call : test.calls) ASSERT_TRUE(reference.Evaluate(call, {}));
  test.data_sets = {reference.values()};
  test = WithStandardCallsOnly(test);
  EXPECT_THAT(InputsOf(test), testing::ElementsAre("x", "b"));
  EXPECT_THAT(test.outputs, testing::UnorderedElementsAre("a", "c"));
  EXPECT_EQ(FindFailure({test}, {}), std::nullopt);
}

TEST(CheckTest, SurvivesACrash) {
  SessionOptions options;
  options.compile.after_pass = [](const std::string&, const Module&, double) { std::abort(); };
  EXPECT_EQ(FindFailure({Generate(0, 1)}, options), "Aborted");
}

TEST(CheckTest, NamesTheFirstFailureOfSeveralTrials) {
  const TestCase test = Generate(0, 1);
  const std::vector<Trial> trials = {{test}, {test, {"first"}}, {test, {"second"}}};
  const Failure failure = FindFirstFailure(trials, {}).value_or(Failure());
  EXPECT_EQ(failure.position, 1);
  EXPECT_THAT(failure.message, testing::HasSubstr("first"));
}

}  // namespace
}  // namespace weft::fuzz
