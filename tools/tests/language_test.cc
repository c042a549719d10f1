// Models that leave something to their caller: the types of inputs, when to stop, or memory.

#include <string>

#include "gtest/gtest.h"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

using LanguageTest = ShellTest;

TEST_F(LanguageTest, OpenInputsTakeTheTypesOfTheirArguments) {
  Write("m.weft", R"(weft 1
func f(%pair: (?[*], ?[*])) {
  %sum = Add(%pair[0], %pair[1])
  %y = Mul(%sum, %sum)
  return %y
})");
  Succeed("weft-run m.weft --input=2xi32=1,2 --input=i32=3 --expected_output=2xi32=16,25");
  Succeed("weft-run m.weft --input=2x1xf32=1 --input=1x2xf32=2 --expected_output=2x2xf32=9");
  Succeed("weft-diff m.weft --input=3xf64=random --input=3xf64=random");
  ExpectRefusal("weft-run m.weft --input=2xf32 --input=2xi32", {"m.weft:3:10", "f32", "i32"});
  ExpectRefusal("weft-run m.weft --input=2xf32 --input=3xf32", {"m.weft:3:10", "2", "3"});
  const std::string compile = "weft-compile m.weft -o m.weftx --shape=pair.0=2xf32";
  ExpectRefusal(compile, {"m.weft:2:22", "--shape=pair.1="});
  Succeed(compile + " --shape=pair.1=f32");
  Succeed("weft-vm m.weftx --input=pair.1=f32=1 --input=2xf32=1,2 --expected_output=2xf32=4,9");

  WriteModel("m", "(float[] x) => (y) { y = Neg (x) }");
  Succeed("weft-run m.onnxtxt --input=1x2xf32=3 --expected_output=1x2xf32=-3");
  ExpectRefusal("weft-compile m.onnxtxt -o a.weftx", {"--shape=x="});
}

TEST_F(LanguageTest, DimensionsOfTextCanBeFixed) {
  Write("m.weft", "weft 1 func f(%x: f32[n, m]) { return shape[n * m] }");
  EXPECT_MENTIONS(Succeed("weft-opt m.weft --dim=n=2 --dim=m=3"), "i64[1]{6}");
  EXPECT_MENTIONS(Succeed("weft-opt m.weft --shape=x=4x2xf32"), "i64[1]{8}");
  ExpectRefusal("weft-opt m.weft --dim=k=2", {"no input dimension named 'k'"});
  ExpectRefusal("weft-opt m.weft --shape=x=4xf32", {"rank 1"});
}

TEST_F(LanguageTest, TimeoutEndsAnEndlessLoop) {
  WriteModel("m", R"((bool go, float x) => (y) { y = Loop <body = b (int64 i, bool c, float v)
      => (bool d, float w) { d = Identity (c) w = Neg (v) }> ("", go, x) })");
  Succeed("weft-compile m.onnxtxt -o m.weftx");
  for (const std::string tool :
       {"weft-run m.onnxtxt", "weft-run m.onnxtxt --target=cuda-sim", "weft-vm m.weftx",
        "weft-diff m.onnxtxt --interpret --against=O0"}) {
    ExpectRefusal(tool + " --input=i1=1 --input=f32=1 --timeout=0.05", {"deadline"});
  }
}

TEST_F(LanguageTest, TimeoutEndsAKernelThatWouldTakeHours) {
  Write("m.weft", R"(weft 1 func f(%x: f32[n]) {
    %y: f32[n] = reduce (i < n) over (k < n) {
      init sum = f32(0) each term = sin(%x[i] * %x[k]) step sum = sum + term %y[i] = sum }
    return %y })");
  Succeed("weft-compile m.weft -o m.weftx");
  for (const std::string threads : {"1", "3"}) {
    ExpectRefusal("weft-vm m.weftx --input=4000000xf32=1 --timeout=0.2 --threads=" + threads,
                  {"deadline"});
  }
  // Long enough to be cut into pieces, none of which may be lost.
  Succeed("weft-vm m.weftx --input=25001xf32=1 --expected_output=25001xf32=21037.6 --threads=3");
}

TEST_F(LanguageTest, ATerabyteIsRefusedUnderASmallCap) {
  WriteModel("input", "(int64[2] s) => (y) { y = ConstantOfShape (s) }");
  WriteModel("fixed", "() => (y) <int64[2] s = {1000000, 1000000}> { y = ConstantOfShape (s) }");
  // These need little memory until the end, or at all, and would take hours.
  WriteModel("late", R"((float[n,1] x) => (y) { t = Transpose (x) pairs = Add (x, t)
                          row = Flatten <axis = 0> (pairs) y = Softmax (row) })");
  WriteModel("fused", "(int64[2] s) => (y) { wide = ConstantOfShape (s) y = ReduceSum (wide) }");
  for (const std::string call :
       {"input.onnxtxt --input=2xi64=1000000", "fixed.onnxtxt",
        "late.onnxtxt --input=1000000x1xf32", "fused.onnxtxt --input=2xi64=1000000",
        "input.onnxtxt --input=2xi64=4611686018427387904",
        "input.onnxtxt --input=1000000x1000000xi64"}) {
    ExpectRefusal("ulimit -d 2000000; weft-run --threads=2 " + call, {"memory"});
  }
}

TEST_F(LanguageTest, TheBuilderExampleRuns) {
  EXPECT_EQ(Succeed("$DATA/../examples/builder/rms_norm"),
            "0.272 0.543 0.815 1.09\n1.36 1.63 1.9 2.17\n2.45 2.72 2.99 3.26\n");
}

}  // namespace
}  // namespace weft::tools
