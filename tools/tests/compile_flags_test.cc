// The flags that change how a model is stored, and must not change its results.

#include <string>

#include "gtest/gtest.h"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

using CompileFlagsTest = ShellTest;

TEST_F(CompileFlagsTest, DemotionTruncatesNothing) {
  WriteModel("m", R"((float[10,200] table, int64[35,1] ids, int64[n] big) => (y, tail, sum)
    <int64[1] start = {1}, int64[1] end = {9223372036854775807}, int64[3] small = {1, 2, 3}> {
      y = Gather (table, ids)
      tail = Slice (big, start, end)
      sum = Add (tail, small) })");
  std::string ids;
  for (int i = 0; i < 35; ++i) ids += static_cast<char>(i * 7 % 10) + std::string(7, '\0');
  Write("ids.bin", ids);
  const std::string run =
      "weft-run m.onnxtxt --input=random --input=35x1xi64=@ids.bin "
      "--input=4xi64=0,4294967296,-5,2147483647 ";
  Succeed(run + "--output=@plain.bin --output= --output=");
  for (const std::string level : {"-O0", "-O3"}) {
    EXPECT_EQ(
        Succeed(run + level + " --demote-i64-to-i32 --output=@narrow.bin --output= --output=-"),
        "result[2]: sum\n3xi64=4294967297 -3 2147483650\n");
    Succeed("cmp plain.bin narrow.bin");
  }
  EXPECT_MENTIONS(Succeed(run + "--demote-i64-to-i32 --print-ir-after=demote_i64 --output= 2>&1"),
                  "i32[3]{1, 2, 3}");
  ExpectRefusal(
      "weft-run m.onnxtxt --demote-i64-to-i32 --input=random --input=35x1xi64=4294967296 "
      "--input=4xi64",
      {"4294967296", "out of"});
}

TEST_F(CompileFlagsTest, WeightsComeFromAnArchiveOrTheModel) {
  WriteModel("m", R"((float[1,2] x) => (y) <float[2,2] w = {1, 2, 3, 4}, int64[1] flat = {2}> {
                       product = MatMul (x, w)
                       y = Reshape (product, flat) })");
  Succeed("weft-compile m.onnxtxt --weights=inputs --weights-to=w.npz -o m.weftx");
  for (const std::string command :
       {"weft-vm m.weftx --input=@w.npz", "weft-run m.weftx --weights-from=m.onnxtxt",
        "weft-run m.onnxtxt --weights=inputs", "weft-run m.onnxtxt --weights=embed"}) {
    EXPECT_EQ(Succeed(command + " --input=1x2xf32=1,10"), "result[0]: y\n2xf32=31 42\n") << command;
  }
  Succeed(
      "weft-run m.onnxtxt --weights=inputs --input=1x2xf32=1,10 --input=w=2x2xf32=2 "
      "--expected_output=2xf32=22");
  ExpectRefusal("weft-vm m.weftx --input=1x2xf32", {"'w'", "missing"});
  ExpectRefusal("weft-compile m.onnxtxt -o a.weftx --weights=disk", {"embed or inputs"});
  ExpectRefusal("weft-compile m.onnxtxt -o a.weftx --weights-to=a.npz", {"--weights=inputs"});
}

TEST_F(CompileFlagsTest, GraphShowsWhatWasFused) {
  WriteModel("m", R"((float[4] x) => (y) { [first] t = Exp (x) ["a\"];\\N"] y = Neg (t) })");
  EXPECT_EQ(Succeed("weft-compile m.onnxtxt -o m.weftx --graph=m.dot; cat m.dot"),
            R"(digraph weft {
subgraph cluster_0 {
label="main";
n1 [shape=ellipse, label="x"];
n2 [shape=box, label="kernel: map\nExp node 'first'\nNeg node 'a\\\"];\\\\N'"];
n3 [shape=ellipse, label="y"];
}
n1 -> n2 [label="f32[4]"];
n2 -> n3 [label="f32[4]"];
}
)");
}

}  // namespace
}  // namespace weft::tools
