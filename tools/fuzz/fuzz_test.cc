#include <cstdlib>
#include <set>
#include <string>

#include "gtest/gtest.h"
#include "tools/fuzz/check.h"
#include "tools/fuzz/recipes.h"
#include "tools/fuzz/reference.h"
#include "tools/fuzz/shrink.h"

namespace weft::fuzz {
namespace {

TEST(GenerateTest, DependsOnTheSeedAndVaries) {
  EXPECT_EQ(ToOnnxText(Generate(1, 12)), ToOnnxText(Generate(1, 12)));
  std::set<std::string> operators;
  int with_other_sizes = 0;
  for (int seed = 0; seed < 150; ++seed) {
    const TestCase test = Generate(seed, 12);
    for (const Call& call : test.calls) operators.insert(call.op);
    with_other_sizes += test.data_sets.size() > 1;
  }
  EXPECT_GT(operators.size(), 80);
  EXPECT_GT(with_other_sizes, 30);
  for (const char* op : {"Conv", "MatMul", "Softmax", "Reshape", "Pad", "If", "Loop"}) {
    EXPECT_TRUE(operators.contains(op)) << op;
  }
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
  EXPECT_EQ(FindFailure(test, {}), std::nullopt);

  const auto fails = [](TestCase candidate) {
    for (Call& call : candidate.calls) {
      if (call.op == "Neg") call.op = "Identity";
    }
    return FindFailure(candidate, {}).has_value();
  };
  ASSERT_TRUE(fails(test));
  EXPECT_TRUE(ToOnnxText(Shrink(test, fails))
                  .ends_with("(float[3] a) => (float[] b)\n{\n  b = Neg (a)\n}\n"));
}

TEST(CheckTest, SurvivesACrash) {
  SessionOptions options;
  options.compile.after_pass = [](const std::string&, const Module&, double) { std::abort(); };
  EXPECT_EQ(FindFailure(Generate(0, 1), options), "Aborted");
}

}  // namespace
}  // namespace weft::fuzz
