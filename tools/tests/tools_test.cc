// Every tool and flag, used as the manual describes.

#include <string>

#include "gtest/gtest.h"
#include "re2/re2.h"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

const std::string kInputs = " --input=2x2xf32=1,2,3,4 --input=2xf32=10,20";
const std::string kResults =
    "result[0]: sum\n2x2xf32=[11 22][13 24]\nresult[1]: flipped\n2x2xf32=[-1 -2][-3 -4]\n";

class ToolsTest : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    WriteModel("m", R"((float[n,2] x, float[2] y) => (float[n,2] sum, float[n,2] flipped) {
                         [adder] sum = Add (x, y)
                         flipped = Neg (x) })");
  }
};

TEST_F(ToolsTest, RunsTheExamples) {
  Succeed(
      "weft-run $DATA/examples/rms_norm.onnxtxt --input=3x4xf32=2 --input=3x4xf32=1 "
      "--expected_output=3x4xf32=0.99999875 --atol=0 --rtol=3e-7");
  EXPECT_EQ(Succeed("weft-run $DATA/examples/linear.onnx --input='1x3xf32=1 2 3'"),
            "result[0]: y\n1x2xf32=[22.5 27]\n");
}

TEST_F(ToolsTest, EveryRouteGivesTheSameResults) {
  Succeed(R"(set -e; weft-import m.onnxtxt -o m.weft
             weft-opt m.weft --passes=legalize -o lowered.weft
             weft-compile lowered.weft -o m.weftx)");
  for (const std::string command :
       {"weft-run m.onnxtxt", "weft-run m.weft -O0", "weft-run -O1 lowered.weft",
        "weft-run m.onnxtxt -O2 --exact-math --target=cpu --cpu=x86-64", "weft-run m.weftx",
        "weft-vm m.weftx --threads=3 --output=-",
        "weft-vm --module=m.weftx --device=local-sync --function=main",
        "weft-run --module m.onnxtxt --device=local-task://"}) {
    EXPECT_EQ(Succeed(command + kInputs), kResults) << command;
  }
  EXPECT_EQ(Succeed("weft-opt m.weft"), Succeed("weft-import m.onnxtxt"));
}

TEST_F(ToolsTest, RuntimeLinksNeitherLlvmNorOnnx) {
  const std::string libraries = "ldd $(which $tool) | awk '{print $1}'";
  const std::string symbols = "$DATA/../../sdk/readelf --symbols --demangle $(which $tool)";
  const std::string count = "{ " + libraries + "; " + symbols + "; } | grep -cE ";
  for (const std::string pattern : {"libLLVM", "libonnx", "'[^_a-z]llvm::'", "'[^_a-z]onnx::'"}) {
    EXPECT_EQ(Run("tool=weft-vm; " + count + pattern).out, "0\n") << pattern;
    EXPECT_EQ(Run("tool=weft-run; " + count + pattern).status, 0) << pattern;
  }
}

TEST_F(ToolsTest, HelpShowsExamples) {
  for (const std::string tool :
       {"weft-import", "weft-opt", "weft-compile", "weft-run", "weft-vm", "weft-diff"}) {
    EXPECT_MENTIONS(Succeed(tool + " --help"), "Examples:\n  " + tool + " ");
  }
}

TEST_F(ToolsTest, InfoDescribesModelsAndExecutablesForAnyMachine) {
  const std::string signature =
      "function main\n  input x: f32[n,2]\n  input y: f32[2]\n"
      "  output sum: f32[n,2]\n  output flipped: f32[n,2]\n";
  EXPECT_EQ(Succeed("weft-run m.onnxtxt --info"), signature + "operators\n  Add: 1\n  Neg: 1\n");
  Succeed("weft-compile m.onnxtxt -o arm.weftx --cpu=neoverse-n1");
  EXPECT_EQ(Succeed("weft-vm arm.weftx --info"),
            signature + "target cpu\nvariant\n  needs cpu: aarch64\n  weights: 0 bytes\n");
  Succeed("weft-compile m.onnxtxt -o gpu.weftx --target=cuda --gpu=sm_80");
  EXPECT_MENTIONS(Succeed("weft-run gpu.weftx --info"), "needs gpu: sm_80 or later\n");
}

TEST_F(ToolsTest, OneExecutableServesSeveralProcessors) {
  Succeed("weft-compile m.onnxtxt -o m.weftx --cpu=neoverse-n1,x86-64,x86-64-v2");
  EXPECT_EQ(Succeed("weft-vm m.weftx" + kInputs), kResults);
  EXPECT_MENTIONS(Succeed("weft-vm m.weftx --info"), "this processor)\n  needs cpu: x86_64 sse3");
  ExpectRefusal("weft-compile m.onnxtxt -o x.weftx --cpu=x86-64,", {"empty name"});
  ExpectRefusal("weft-compile m.onnxtxt -o x.weftx --cpu=x86-64,z80", {"z80"});
  ExpectRefusal("weft-run m.onnxtxt --cpu=x86-64,znver3", {"only weft-compile"});
}

TEST_F(ToolsTest, PathsUnderBazelRunAreRelativeToTheUser) {
  Succeed("export BUILD_WORKING_DIRECTORY=$PWD; cd /; weft-compile m.onnxtxt -o m.weftx");
  EXPECT_EQ(Succeed("weft-vm m.weftx" + kInputs), kResults);
}

TEST_F(ToolsTest, OutputFilesReadBack) {
  const std::string run = "weft-run m.onnxtxt" + kInputs;
  EXPECT_EQ(Succeed(run + " --output=@all.npz"), "");
  EXPECT_EQ(Succeed(run + " --output=@sum.npy --output=@flipped.pb"), "");
  EXPECT_EQ(Succeed(run + " --output= --output=@flipped.bin"), "");
  EXPECT_MENTIONS(Succeed(run + " --expected_output=@all.npz"), "2 of 2 outputs");
  Succeed(run + " --expected-output=@sum.npy --expected-output=@flipped.pb");
  Succeed(run + " --expected_output='(ignored)' --expected_output=2x2xf32=@flipped.bin");
  EXPECT_EQ(Succeed("weft-run m.onnxtxt --input=y=2xf32 --input=@flipped.pb --output= --output=- "
                    "--output_max_element_count=3"),
            "result[1]: flipped\n2x2xf32=[1 2][3...\n");
}

TEST_F(ToolsTest, MismatchIsExplained) {
  const std::string run = "weft-run m.onnxtxt --expected_output=sum=2x2xf32=11,23,15,24" + kInputs;
  const Outcome outcome = Run(run);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_MENTIONS(outcome.out,
                  "output 'sum': 2 of 4 elements differ; the worst, at [1,0], is 13, expected 15");
  Succeed(run + " --atol=2");
  Succeed(run + " --rtol=0.14");
}

TEST_F(ToolsTest, ShapesCanBeFixed) {
  for (const std::string flag : {"--dim=n=2", "--shape=x=2x2xf32"}) {
    Succeed("weft-compile m.onnxtxt -o m.weftx " + flag);
    EXPECT_EQ(Succeed("weft-vm m.weftx" + kInputs), kResults);
    ExpectRefusal("weft-vm m.weftx --input=3x2xf32 --input=2xf32", {"f32[2,2]", "f32[3,2]"});
  }
}

TEST_F(ToolsTest, BrokenAssumptionRecompilesOrNamesTheFlag) {
  WriteModel("same", "(float[n] a, float[n] b) => (float[m] c) { c = Concat <axis = 0> (a, b) }");
  const std::string call = " --input=1xf32=1 --input=2xf32=2 --expected_output=3xf32=1,2,2";
  Succeed("weft-run same.onnxtxt" + call);
  Succeed("weft-compile same.onnxtxt -o a.weftx");
  ExpectRefusal("weft-vm a.weftx" + call, {"--no-shape-assumptions"});
  Succeed("weft-compile same.onnxtxt -o a.weftx --no_shape_assumptions && weft-vm a.weftx" + call);
}

TEST_F(ToolsTest, DefaultsCanBeOverridden) {
  WriteModel("d", "(float[1] x, float[1] w = {5}) => (float[1] y) { y = Mul (x, w) }");
  const std::string call = " --input=1xf32=2 --input=w=1xf32=3 --expected_output=1xf32=6";
  Succeed("weft-run d.onnxtxt --input=1xf32=2 --expected_output=1xf32=10");
  Succeed("weft-run d.onnxtxt" + call);
  Succeed("weft-compile d.onnxtxt -o d.weftx");
  ExpectRefusal("weft-vm d.weftx" + call, {"'w'"});
  Succeed("weft-compile d.onnxtxt -o d.weftx --override-default=w && weft-vm d.weftx" + call);
}

TEST_F(ToolsTest, SeedFixesRandomInputsAndOperators) {
  WriteModel("r", "(float[8] x) => (float[8] y) { y = RandomUniformLike (x) }");
  for (const std::string run : {"weft-run m.onnxtxt --input=random --input=2xf32=random",
                                "weft-run r.onnxtxt --input=8xf32"}) {
    EXPECT_EQ(Succeed(run + " --seed=1"), Succeed(run + " --seed=1"));
    EXPECT_NE(Succeed(run + " --seed=1"), Succeed(run + " --seed=2"));
  }
  Succeed("weft-diff r.onnxtxt --against=interpreter,O0");
}

TEST_F(ToolsTest, CompilerShowsItsWork) {
  const std::string compile = "weft-compile m.onnxtxt -o m.weftx ";
  EXPECT_MENTIONS(Succeed("weft-opt --list-passes"), "legalize\n");
  EXPECT_MENTIONS(Run(compile + "--time-passes").err, " ms  legalize\n");
  const std::string one = Run(compile + "--print-ir-after=legalize").err;
  EXPECT_TRUE(one.starts_with("// After legalize\n")) << one;
  EXPECT_GT(Run(compile + "--print_ir_after=all").err.size(), one.size());
  const std::string files = Succeed(compile + "--dump-to=a/b && ls a/b");
  for (const char* ending : {"-legalize.weft\n", ".ll\n", ".s\n"}) EXPECT_MENTIONS(files, ending);
}

TEST_F(ToolsTest, LargeConstantsCanBeElided) {
  std::string elements = "0";
  for (int i = 1; i < 5000; ++i) elements += "," + std::to_string(i);
  WriteModel("big", "(float[1] x) => (float[5000] y) <float[5000] w = {" + elements +
                        "}> { y = Add (x, w) }");
  EXPECT_GT(Succeed("weft-import big.onnxtxt").size(), 5000);
  EXPECT_LT(Succeed("weft-import big.onnxtxt --elide-constants").size(), 1000);
}

TEST_F(ToolsTest, Measures) {
  const std::string run = "weft-run m.onnxtxt" + kInputs;
  const std::string line = Succeed(run + " --benchmark --benchmark_runs=7 --benchmark_warmup=0");
  double low = 0, median = 0, high = 0;
  ASSERT_TRUE(RE2::FullMatch(line,
                             R"(benchmark: runs=7 min_ms=(\S+) p50_ms=(\S+) p90_ms=\S+ p99_ms=\S+ )"
                             R"(max_ms=(\S+) mean_ms=\S+\n)",
                             &low, &median, &high))
      << line;
  EXPECT_LE(low, median);
  EXPECT_LE(median, high);

  const std::string profile = Succeed(run + " --profile --benchmark-seconds=0");
  EXPECT_MENTIONS(profile, "adder");
  EXPECT_MENTIONS(profile, "limits: gflops=");
  EXPECT_MENTIONS(profile, "medians of 5 runs");

  EXPECT_EQ(Succeed(run + " --trace=trace.json"), kResults);
  const std::string trace = Succeed("cat trace.json");
  for (const char* part : {"\"traceEvents\"", "\"ph\": \"X\"", "adder"})
    EXPECT_MENTIONS(trace, part);
}

TEST_F(ToolsTest, DiffChecksAModel) {
  EXPECT_EQ(Succeed("weft-diff m.onnxtxt"), "PASS m.onnxtxt\n1 passed, 0 differ, 0 errors\n");
  Succeed("weft-diff m.onnxtxt --against=O0 --against=interpreter" + kInputs);
  const Outcome outcome = Run("weft-diff m.onnxtxt --expected_output=sum=2x2xf32=11" + kInputs);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_MENTIONS(outcome.out, "against stored: output 'sum': 3 of 4 elements differ");
}

TEST_F(ToolsTest, DiffBisects) {
  EXPECT_MENTIONS(Run("weft-diff m.onnxtxt --bisect --expected_output=sum=2x2xf32" + kInputs).out,
                  "the difference is there before any optimization");
  // Generated code has a polynomial for Tanh, whose last bit can differ from the interpreter's.
  WriteModel("t", "(float[999] x) => (float[999] y) { y = Tanh (x) }");
  EXPECT_MENTIONS(Run("weft-diff t.onnxtxt --bisect --atol=0 --rtol=0").out,
                  "the difference begins in code generation");
}

TEST_F(ToolsTest, DiffChecksFolders) {
  // The inputs of "good" are filed out of order, so that they bind only by name.
  Succeed(R"(set -e; mkdir all; cp -rL $DATA/cases/basic__gather_int64_indices all/good
             cp -r all/good all/wrong; chmod -R u+w all; cd all
             sed -i 's/y = Gather (x, i)/g = Gather (x, i) y = Neg (g)/' wrong/model.onnxtxt
             cd good/test_data_set_0; mv input_0.pb t; mv input_1.pb input_0.pb; mv t input_1.pb)");
  EXPECT_EQ(Succeed("weft-diff -q all/good --against=stored,interpreter,O0"),
            "1 passed, 0 differ, 0 errors\n");
  Succeed("weft-diff all --against=interpreter");
  Outcome outcome = Run("weft-diff all --interpret");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_MENTIONS(outcome.out, "DIFFER all/wrong: test_data_set_0, against stored: output 'y'");
  outcome = Run("weft-diff absent.onnx all/good all/wrong");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_MENTIONS(outcome.out, "ERROR absent.onnx: ");
  EXPECT_MENTIONS(outcome.out, "1 passed, 1 differ, 1 errors\n");
}

}  // namespace
}  // namespace weft::tools
