// What ONNX's own tests leave open: older versions, extreme values, and bad operands.

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "importer/importer.h"
#include "importer/test_models.h"

namespace weft {
namespace {

struct Example {
  int opset;
  std::string constants;
  std::string nodes;     // They make y.
  std::string expected;  // Its type and elements, or part of the error.
};

const Example kOlderVersions[] = {
    {6, "int32[2,2] a = {1,2,3,4}, int32[2] b = {10,20}", "y = Add<broadcast = 1, axis = 0>(a, b)",
     "i32[2,2] 11 12 23 24"},
    {6, "float[1,2,2] x = {-1,-1,-1,-1}, float[2] s = {2,3}", "y = PRelu(x, s)",
     "f32[1,2,2] -2 -2 -3 -3"},
    {7, "float[1,2,2] x = {-1,-1,-1,-1}, float[2] s = {2,3}", "y = PRelu(x, s)",
     "f32[1,2,2] -2 -3 -2 -3"},
    {11, "float[1,2,2] x = {0,0,0,0}", "y = Softmax(x)", "f32[1,2,2] 0.25 0.25 0.25 0.25"},
    {13, "float[1,2,2] x = {0,0,0,0}", "y = Softmax(x)", "f32[1,2,2] 0.5 0.5 0.5 0.5"},
    {6, "double[3] x = {-5,0,5}", "y = Clip<max = 1.0>(x)", "f64[3] -5 0 1"},
    {1, "float[1] x = {7}", "y = Pad<paddings = [1,0], value = 2.0>(x)", "f32[2] 2 7"},
    {1, "float[2] x = {1.5,-2}", R"(y = Cast<to = "INT32">(x))", "i32[2] 1 -2"},
    {1, "float[2] x = {1,-2}", "y = Relu<consumed_inputs = [0]>(x)", "f32[2] 1 0"},
    {1, "float[1,2] x = {1,2}, float n = {2}, float axis = {1}", "y = Tile(x, n, axis)",
     "f32[1,4] 1 2 1 2"},
    {9, "int64[4] x = {1,2,3,4}", "y = Slice<starts = [1], ends = [-1]>(x)", "i64[2] 2 3"},
    {7, "float[1,1,2] x = {5,5}, float[1,2] one = {1,1}, float[1,2] m = {1,2}",
     "y = BatchNormalization<spatial = 0, epsilon = 0.0>(x, one, one, m, one)", "f32[1,1,2] 5 4"},
    {9, "float[2,1] x = {1,3}, float[1] k = {1}",
     "a, m, v, y, w = BatchNormalization(x, k, k, k, k)", "f32[1] 2"},
    {18, "float[1,4] x = {0,2,0,2}, float[2] s = {1,10}, float[2] b = {0,0}",
     "y = GroupNormalization<num_groups = 2, epsilon = 0.0>(x, s, b)", "f32[1,4] -1 1 -10 10"},
};

const Example kEdges[] = {
    {23, R"(string x = {" a b c "}, string[2] e = {"a", "b c"})",
     "p, n = StringSplit<maxsplit = 1>(x) y = Equal(p, e)", "bool[2] 1 1"},
    {18, "float[3,1] x = {1,2,3}, int32[2] s = {2,2}", "y = CenterCropPad(x, s)",
     "f32[2,2] 1 0 2 0"},
    {23, "float[4] x = {3e38,3e38,0,-1}", "y = ReduceProd(x)", "f32[1] -0"},
    {23, "double[3] x = {1.5e308,2,0.25}", "y = ReduceProd(x)", "f64[1] 7.5e+307"},
    {23, "float[2] x = {inf,0}", "p = ReduceProd(x) y = IsNaN(p)", "bool[1] 1"},
    {23, "float x = {2}", "y = Neg(later) later = Abs(x)", "f32[] -2"},
    {23, "int64[6] a = {3,-1,-1,0,2,1}, int64[6] n = {39,-3,64,0,-1,-9}", "y = Pow(a, n)",
     "i64[6] 4052555153018976267 -1 1 1 0 1"},
    {23, "float[3] x = {-0.0,-inf,4}, float n = {0.5}", "y = Pow(x, n)", "f32[3] 0 inf 2"},
    {23, "int32[3] a = {7,-2147483648,-7}, int32[3] b = {0,-1,2}", "y = Div(a, b)",
     "i32[3] 0 -2147483648 -3"},
    {23, "float[5] x = {0.75,-0.75,2.5,3.5,7.75}", "n = Cast<to = 22>(x) y = Cast<to = 3>(n)",
     "i8[5] 1 -1 2 4 -8"},
    {23, "float[3] x = {1,nan,nan}", "y = ArgMin(x)", "i64[1] 1"},
    {23, "float[2] x = {-inf,-inf}", "y = ArgMax<select_last_index = 1>(x)", "i64[1] 1"},
    {23, "float[2] x = {nan,1}", "y = ReduceMax(x)", "f32[1] nan"},
    {23, "float[2] x = {-inf,-inf}", "y = ReduceLogSumExp(x)", "f32[1] -inf"},
    {23, "int32[2] x = {2147483647,2147483645}", "y = ReduceMean(x)", "i32[1] 2147483646"},
    {23, "float[2] x = {0,0}", "y = LpNormalization(x)", "f32[2] 0 0"},
    {23, "float[1] x = {-1e-20}", "y = Elu(x)", "f32[1] -1e-20"},
    {23, "float[1,1] a = {2}, float[3] c = {nan,nan,nan}", "y = Gemm<beta = 0.0>(a, a, c)",
     "f32[1,1] 4"},
    {23, "int64 a = {9223372036854775805}, int64 b = {9223372036854775807}, int64 d = {1}",
     "y = Range(a, b, d)", "i64[2] 9223372036854775805 9223372036854775806"},
    {23, "int32[3] x = {1,2,3}, int64[1] a = {-1}, int64[1] b = {-9223372036854775808}",
     "y = Slice(x, a, b, a, b)", "i32[1] 3"},
    {23, "int32[3] x = {1,2,3}, int64[2] p = {5,0}", R"(y = Pad<mode = "reflect">(x, p))",
     "i32[8] 2 1 2 3 2 1 2 3"},
    {23, "int32[3] x = {1,2,3}, int64[2] p = {-1,3}", R"(y = Pad<mode = "wrap">(x, p))",
     "i32[5] 2 3 2 3 2"},
    {23, "int32[2] x = {1,2}", "a, b, y = Split<num_outputs = 3>(x)", "i32[0]"},
    {23, "float[1,1,1] x = {1}", "y = MaxPool<kernel_shape = [2], strides = [2]>(x)", "f32[1,1,0]"},
};

const Example kBadOperands[] = {
    {23, "float[2] a = {1,2}, float[3] b = {1,2,3}", "y = Add(a, b)",
     "Add node that makes 'y': the sizes to broadcast differ: 2 and 3"},
    {23, "float a = {1}, int32 b = {1}", "y = Add(a, b)", "one element type, not f32 and i32"},
    {23, "float a = {1}", "y = Add(a)", "expected 2 inputs, not 1"},
    {23, "float[2] x = {1,2}, int64 i = {-3}", "y = Gather(x, i)",
     "index -3 is out of range for an axis of size 2"},
    {23, "float[2] x = {1,2}, int64[1] i = {4294967296}", "y = GatherND(x, i)",
     "index 4294967296 is out of range"},
    {23, "float[2] x = {1,2}", "y = Softmax<axis = 1>(x)", "axis 1 is out of range for rank 1"},
    {23, "float[1,2] x = {1,2}, int64[2] a = {1,-1}", "y = ReduceSum(x, a)", "axis 1 is repeated"},
    {23, "float[2] x = {1,2}, int64[1] s = {3}", "y = Reshape(x, s)", "cannot reshape 2 elements"},
    {23, "float[2] x = {1,2}, int64[2] s = {-1,-1}", "y = Reshape(x, s)", "-1 more than once"},
    {23, "float[2] x = {1,2}, int64[1] a = {0}", "y = Squeeze(x, a)",
     "cannot squeeze axis 0, which has size 2"},
    {23, "float[2] x = {1,2}, int64[1] z = {0}", "y = Slice(x, z, z, z, z)",
     "step of a slice must not be 0"},
    {23, "float z = {0}", "y = Range(z, z, z)", "the delta must not be 0"},
    {23, "float[1,2] x = {1,2}", "y = MatMul(x, x)", "the inner dimensions differ: 2 and 1"},
    {23, "float[1,1,1] x = {1}", "y = Conv<strides = [0]>(x, x)", "attribute 'strides' holds 0"},
    {23, "float[1,1,1] x = {1}", "y = Conv<group = 0>(x, x)", "into 0 parts"},
    {23, "float[1,1,1] x = {1}", "y = MaxPool<kernel_shape = [4]>(x)",
     "a window of size 4 does not fit"},
    {23, "int64[3] s = {4294967296,4294967296,4294967296}", "y = ConstantOfShape(s)",
     "is too large"},
};

// The result as Example has it, or the error.
std::string Outcome(const Example& example) {
  const auto results = RunModule(ImportOnnxText(
      ModelText(absl::StrCat("() => (float[] y) <", example.constants, "> {", example.nodes, "}"),
                example.opset)));
  if (!results.ok()) return std::string(results.status().message());
  const Tensor& y = std::get<Tensor>((*results)[0]);
  std::string text = y.TypeString();
  for (int64_t k = 0; k < y.size(); ++k) absl::StrAppend(&text, " ", y.Get(k).ToString());
  return text;
}

TEST(Operators, FollowTheirVersion) {
  for (const Example& example : kOlderVersions)
    EXPECT_EQ(Outcome(example), example.expected) << example.nodes;
}

TEST(Operators, HandleEdges) {
  for (const Example& example : kEdges)
    EXPECT_EQ(Outcome(example), example.expected) << example.nodes;
}

TEST(Operators, RefuseBadOperands) {
  for (const Example& example : kBadOperands) {
    EXPECT_THAT(Outcome(example), testing::HasSubstr(example.expected)) << example.nodes;
  }
}

TEST(Operators, TakeThousandsOfInputs) {
  std::string names = "head";
  std::string joined = "f32[1102] 1 5";
  for (int k = 0; k < 1100; ++k) {
    absl::StrAppend(&names, k % 100 == 99 ? ", b" : ", a");
    absl::StrAppend(&joined, k % 100 == 99 ? " 7" : " 3");
  }
  const auto outcome = [&](const std::string& op, const std::string& type) {
    return Outcome({23, "float[2] p = {1,5}, float[1] q = {3}, float[1] r = {7}",
                    absl::Substitute("head = Cast<to=$0>(p) a = Cast<to=$0>(q) b = Cast<to=$0>(r) "
                                     "z = $1($2) y = Cast<to=1>(z)",
                                     type, op, names)});
  };
  EXPECT_EQ(outcome("Concat<axis=0>", "1"), joined);
  EXPECT_EQ(outcome("Sum", "1"), "f32[2] 3345 3349");
  EXPECT_EQ(outcome("Min", "1"), "f32[2] 1 3");
  // In f16, 3345 and 3349 round to even, and no sum before them may.
  EXPECT_EQ(outcome("Sum", "10"), "f32[2] 3344 3348");
  EXPECT_THAT(outcome("Mean", "1"), testing::StartsWith("f32[2] 3.038"));
}

TEST(Functions, TakeAttributesDefaultsAndAbsentInputs) {
  const auto results = OrFail(RunModule(ImportOnnxText(ModelText(R"(
    () => (float a, float b) <float x = {-8}, float low = {-1}> {
      a = local.F(x)
      b = local.F<slope = 0.25>(x, low)
    }
    <domain: "local", opset_import: ["": 13]> F <slope: float = 0.5> (x, low) => (y) {
      leaked = LeakyRelu<alpha: float = @slope>(x)
      y = Clip(leaked, low)
    })"))));
  EXPECT_EQ(std::get<Tensor>(results[0]).Get(0).as_double(), -4);
  EXPECT_EQ(std::get<Tensor>(results[1]).Get(0).as_double(), -1);
}

}  // namespace
}  // namespace weft
