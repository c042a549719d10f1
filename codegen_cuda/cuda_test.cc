// Each schedule against the CPU back end, in the simulator, which also catches races and stray
// accesses. With WEFT_TEST_TARGET=cuda the same models run on a real GPU.

#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "base/file.h"
#include "base/status.h"
#include "compiler/compiler.h"
#include "compiler/session.h"
#include "gtest/gtest.h"
#include "importer/importer.h"
#include "tools/values/compare.h"
#include "tools/values/spec.h"

namespace weft {
namespace {

struct Case {
  std::string name;
  std::string inputs;
  std::string body;  // Defines y.
  // For each call, its inputs as weft-run takes them, between semicolons. A bare type is random.
  std::vector<std::string> calls = {""};
  std::string gpu;
};

void PrintTo(const Case& test, std::ostream* stream) { *stream << test.name; }

// Defines `name` as a constant of pseudo-random floats.
std::string Weights(const std::string& name, int size, const std::string& shape) {
  return absl::Substitute(
      "$0_lo = Constant<value_float=$1.0>() $0_hi = Add($0_lo, $0_lo) "
      "$0_one = Constant<value_float=1.0>() $0_ramp = Range($0_lo, $0_hi, $0_one) "
      "$0_waves = Sin($0_ramp) $0_shape = Constant<value_ints=[$2]>() "
      "$0 = Reshape($0_waves, $0_shape) ",
      name, size, shape);
}

Case ManyInputs(const std::string& name, const std::string& op) {
  Case test = {name, "float[3] x0", absl::StrCat("y = ", op, "(x0")};
  for (int i = 1; i < 520; ++i) {
    absl::StrAppend(&test.inputs, ", float[3] x", i);
    absl::StrAppend(&test.body, ", x", i);
  }
  test.body += ")";
  return test;
}

// Defines p, the softmax of the masked products of q and k.
constexpr char kScores[] =
    "kt = Transpose<perm=[0,2,1]>(k) s = MatMul(q, kt) masked = Add(s, mask) p = Softmax(masked) ";

std::vector<Case> Cases() {
  const std::string matmul = "y = MatMul(a, b)";
  const std::string axis0 = "axis = Constant<value_int=0>() ";
  const std::string axis1 = "axis = Constant<value_int=1>() ";
  return {
      {"map_of_unknown_sizes",
       "float[m,n] a, float[p,q] b",
       "y = Add(a, b)",
       {"70000x1xf32;1x2xf32", "0x3xf32;1x3xf32", "5x7xf32;5x7xf32"}},
      {"map_of_halves", "float16[9,64] a, float16[64] b", "y = Mul(a, b)"},
      {"transpose", "float[3,37,44] a", "y = Transpose<perm=[0,2,1]>(a)"},
      {"library_functions", "float[40] a",
       "t = Atan(a) d = Cast<to=11>(t) s = Sin(d) e = Exp(s) y = Pow(e, d)"},
      ManyInputs("many_parts", "Concat<axis=0>"),
      ManyInputs("many_inputs", "Sum"),

      {"reduce_rows",
       "float[m,n] a",
       "y = ReduceMax<axes=[1]>(a)",
       {"3x1000xf32", "70x5xf32", "0x4xf32", "2x0xf32"}},
      {"reduce_columns", "float[300,24] a", "y = ReduceMean<axes=[0]>(a)"},
      {"reduce_in_two_phases", "float[2,40000] a", "y = ReduceL1<axes=[1]>(a)"},
      {"reduce_everything", "int64[m,n] a", "y = ReduceSum(a)", {"100x123xi64", "0x2xi64"}},
      {"arg_max", "int32[5,2048] a", "y = ArgMax<axis=1, select_last_index=1>(a)"},
      {"pool",
       "float[n,8,13,13] a",
       "y = MaxPool<kernel_shape=[4,4], pads=[1,1,1,1]>(a)",
       {"2x8x13x13xf32", "0x8x13x13xf32"}},
      {"softmax_by_warps",
       "float[m,n] a",
       "y = Softmax(a)",
       {"7x100xf32", "2x3000xf32", "3x0xf32"}},
      {"norm_by_blocks",
       "float[m,1000] a, float[1000] b",
       "y = LayerNormalization(a, b, b)",
       {"3x1000xf32;1000xf32"}},

      {"scan_by_warps", "int64[m,20] a", axis1 + "y = CumSum<reverse=1>(a, axis)", {"9x20xi64"}},
      {"scan_by_blocks", "int64[m,n] a", axis1 + "y = CumSum(a, axis)", {"2x1500xi64", "2x0xi64"}},
      {"scan_by_threads", "float[6,40] a", axis0 + "y = CumSum<exclusive=1>(a, axis)"},
      {"scan_in_three_phases", "bool[m,n] a", "y = NonZero(a)", {"90x101xi1", "0x1xi1", "2x2xi1"}},
      {"scatter_last_wins", "float[4,3] a, int64[300,3] i, float[300,3] b",
       "y = ScatterElements(a, i, b)"},
      {"scatter_sums", "float[4] a, int64[100] i, float[100] b",
       "y = ScatterElements<reduction=\"add\">(a, i, b)"},
      {"sort", "float[m,50] a", "k = Constant<value_ints=[7]>() y, i = TopK(a, k)", {"37x50xf32"}},
      {"sort_is_stable",
       "int32[n,m] a, int64[1] k",
       "v, y = TopK<axis=0, largest=0>(a, k)",
       {"4200x2xi32;1xi64=4200", "300x3xi32;1xi64=17", "5x1xi32=2147483647;1xi64=5",
        "9x2xi32;1xi64=0", "0x2xi32;1xi64=0"}},

      {"product_of_unknown_sizes",
       "float[m,k] a, float[k,n] b",
       matmul,
       {"33x70xf32;70x45xf32", "1x1100xf32;1100x3xf32", "4x0xf32;0x5xf32", "0x9xf32;9x2xf32"}},
      {"product_keeps_infinities",
       "float[8,8] a, float[8,8] b",
       matmul,
       {"8x8xf32=inf;8x8xf32=1", "8x8xf32=-inf;8x8xf32=0.3", "8x8xf32=inf;8x8xf32=0"}},
      {"product_split_between_blocks",
       "float[m,1200] a, float[40] c",
       Weights("b", 48000, "40,1200") + "y = Gemm<transB=1>(a, b, c)",
       {"35x1200xf32;40xf32"}},
      {"product_of_large_tiles",
       "float[m,52] a, float[52,n] b",
       matmul,
       {"97x52xf32;52x16900xf32"}},
      {"product_of_each_tile_shape",
       "float[m,288] a",
       Weights("b", 110592, "288,384") + matmul,
       {"3x288xf32", "130x288xf32", "700x288xf32"}},
      {"products_of_the_same_rows",
       "float[m,24] a, float[16] c",
       Weights("u", 384, "24,16") + Weights("v", 192, "24,8") + Weights("w", 576, "24,24") +
           "p = Gemm(a, u, c) q = MatMul(a, v) r = MatMul(a, w) y = Concat<axis=1>(p, q, r)",
       {"35x24xf32"}},
      {"product_transposed", "float[3,24,36] a, float[3,24,20] b",
       "y = Einsum<equation=\"bkm,bkn->bnm\">(a, b)"},
      {"product_of_f16", "float16[40,100] a, float16[100,36] b", matmul},
      {"product_of_bf16", "bfloat16[40,100] a, bfloat16[100,36] b", matmul},
      {"product_of_f64", "double[40,50] a, double[50,9] b", matmul},
      {"product_of_integers", "int8[20,64] a, uint8[64,12] b", "y = MatMulInteger(a, b)"},
      {"product_without_tensor_cores", "float[40,100] a, float[100,36] b", matmul, {""}, "sm_70"},
      {"attention",
       "float[h,m,64] q, float[h,n,64] k, float[h,n,64] v, float[m,n] mask",
       absl::StrCat(kScores, "y = MatMul(p, v)"),
       {"2x35x64xf32;2x301x64xf32;2x301x64xf32;35x301xf32",
        "1x1x64xf32;1x70x64xf32=0;1x70x64xf32=1e37;1x70xf32",
        "3x1x64xf32;3x1x64xf32;3x1x64xf32;1x1xf32", "1x2x64xf32;1x0x64xf32;1x0x64xf32;2x0xf32",
        "1x4x64xf32;1x2x64xf32;1x2x64xf32;4x2xf32=-inf 0 -inf -inf nan 0 0 inf"}},
      {"attention_with_a_guard",
       "float[1,4,10] q, float[1,2,10] k, float[1,2,70] v, float[4,2] mask",
       absl::StrCat(kScores,
                    "bad = IsNaN(p) zero = Constant<value_float=0.0>() "
                    "safe = Where(bad, zero, p) y = MatMul(safe, v)"),
       {"random;random;random;4x2xf32=-inf 0 -inf -inf nan 0 0 inf",
        "random;random;1x2x70xf32=inf;4x2xf32=-inf 0 -inf -inf nan 0 0 0"}},
      {"attention_of_f16",
       "float16[2,40,32] q, float16[2,50,32] k, float16[2,50,32] v, float16[50] mask",
       absl::StrCat(kScores, "y = MatMul(p, v)")},
      {"convolutions",
       "float[n,3,19,19] a, float[16,3,3,3] v",
       Weights("w", 2880, "20,16,3,3") + "c = Conv<pads=[1,1,1,1], strides=[2,2]>(a, v) r = "
                                         "Relu(c) y = Conv<pads=[1,1,1,1]>(r, w)",
       {"2x3x19x19xf32;16x3x3x3xf32"}},
      {"convolution_of_whole_vectors",
       "float[n,7,7,40] a",
       Weights("w", 12960, "36,40,3,3") +
           "t = Transpose<perm=[0,3,1,2]>(a) c = Conv<pads=[1,1,1,1]>(t, w) "
           "y = Transpose<perm=[0,2,3,1]>(c)",
       {"1x7x7x40xf32", "5x7x7x40xf32"}},
      {"grouped_convolution", "float[1,16,9,9] a, float[24,8,3,3] w",
       "y = Conv<group=2, dilations=[2,2], pads=[2,2,2,2]>(a, w)"},
  };
}

Module Import(const Case& test, const ImportOptions& options = {}) {
  return OrFail(ImportOnnxText(absl::StrCat("<ir_version: 8, opset_import: [\"\": 17]> main (",
                                            test.inputs, ") => (y) {", test.body, "}"),
                               options));
}

std::unique_ptr<Session> Open(const Case& test, const CompileOptions& options) {
  return OrFail(Session::Create(
      [&test](const ImportOptions& import) { return Import(test, import); }, {.compile = options}));
}

class Schedules : public testing::TestWithParam<Case> {};

TEST_P(Schedules, MatchTheCpu) {
  const char* target = std::getenv("WEFT_TEST_TARGET");
  const auto cpu = Open(GetParam(), {});
  const vm::Signature& signature = cpu->executable().signatures()[0];
  for (int level : {0, 3}) {
    if (level == 0 && GetParam().name == "product_of_large_tiles") continue;  // The same kernel.
    const auto gpu = Open(GetParam(), {.target = target != nullptr ? target : "cuda-sim",
                                       .gpu = GetParam().gpu,
                                       .optimization_level = level});
    for (const std::string& call : GetParam().calls) {
      std::vector<std::string> specs = absl::StrSplit(call, ';', absl::SkipEmpty());
      for (std::string& spec : specs) {
        if (spec != "random" && spec.find('=') == std::string::npos) spec += "=random";
      }
      specs.resize(signature.inputs.size(), "random");
      const auto feed = tools::ReadInputs(specs, signature);
      const Tensor expected = std::get<Tensor>(OrFail(cpu->Run(feed))[0]);
      // Halves have their own default, which is wider.
      const auto atol = expected.dtype() == DType::kF16 ? std::nullopt : std::optional(1e-4);
      const auto difference =
          tools::FindDifference(OrFail(gpu->Run(feed))[0], expected, {.atol = atol});
      EXPECT_FALSE(difference) << "-O" << level << " " << call << ": " << *difference;
    }
  }
}

TEST_P(Schedules, AssembleWithoutSpills) {
  std::map<std::string, std::string> files;
  OrFail(Compile(Import(GetParam()),
                 {.target = "cuda", .dump = [&](const std::string& name, const std::string& ptx) {
                    files[name] = ptx;
                  }}));
  for (const char* gpu : {"sm_70", "sm_80", "sm_90"}) {
    const std::string path = absl::StrCat(testing::TempDir(), GetParam().name, ".", gpu, ".ptx");
    WriteFile(path, files.at(absl::StrCat("kernels.", gpu, ".ptx")));
    const std::string command =
        absl::StrCat(std::getenv("PTXAS"), " --warn-on-spills --warning-as-error -arch=", gpu, " ",
                     path, " -o ", path, ".cubin");
    EXPECT_EQ(std::system(command.c_str()), 0) << gpu;
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, Schedules, testing::ValuesIn(Cases()),
                         [](const auto& info) { return info.param.name; });

TEST(CudaTarget, RefusesAnUnknownGpu) {
  for (const char* gpu : {"sm_60", "hopper", "80"}) {
    const absl::Status status = Compile({}, {.target = "cuda", .gpu = gpu}).status();
    EXPECT_NE(status.message().find("unknown GPU"), std::string::npos) << status;
  }
}

}  // namespace
}  // namespace weft
