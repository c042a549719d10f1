// Each kind of bad input gives one message that names the cause, exit status 2, and no file.

#include <string>

#include "gtest/gtest.h"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

class RefusalTest : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    WriteModel("gather", R"((float[3,2] table, int64[n] ids) => (float[n,2] y) {
                              [lookup] y = Gather (table, ids) })");
    Succeed("weft-compile gather.onnxtxt -o gather.weftx");
  }

  void ExpectEveryToolRefuses(const std::string& model, const std::vector<std::string>& causes) {
    for (const std::string tool :
         {"weft-import -o out.weft", "weft-opt -o out.weft", "weft-compile -o out.weftx",
          "weft-run --output=@out.npz", "weft-diff"}) {
      ExpectRefusal(tool + " " + model, causes);
    }
  }

  void ExpectCallRefused(const std::string& inputs, const std::vector<std::string>& causes) {
    for (const std::string tool :
         {"weft-run gather.onnxtxt --output=@y.npy", "weft-run gather.onnxtxt -O0 --output=@y.npz",
          "weft-vm gather.weftx --output=@y.pb",
          "weft-diff gather.onnxtxt --interpret --against=O0"}) {
      ExpectRefusal(tool + " " + inputs, causes);
    }
  }
};

TEST_F(RefusalTest, MissingFile) {
  for (const std::string model : {"absent.onnx", "absent.onnxtxt", "absent.weft"}) {
    ExpectEveryToolRefuses(model, {model, "No such file"});
  }
  ExpectRefusal("weft-vm absent.weftx", {"absent.weftx", "No such file"});
  ExpectCallRefused("--input=@absent.npy", {"'table'", "absent.npy", "No such file"});
}

TEST_F(RefusalTest, TruncatedModel) {
  Succeed(R"(head -c 60 $DATA/examples/linear.onnx >cut.onnx; : >empty.onnx
             head -c 90 gather.onnxtxt >cut.onnxtxt
             weft-import gather.onnxtxt >whole.weft; head -c -20 whole.weft >cut.weft)");
  ExpectEveryToolRefuses("cut.onnx", {"cut.onnx", "truncated"});
  for (const std::string model : {"empty.onnx", "cut.onnxtxt", "cut.weft"}) {
    ExpectEveryToolRefuses(model, {model});
  }
}

TEST_F(RefusalTest, DeepNesting) {
  std::string graph = "(bool c) => (y) {";
  for (int i = 0; i < 20000; ++i) graph += "y = If <then_branch = g () => (y) {";
  WriteModel("deep", graph);
  ExpectEveryToolRefuses("deep.onnxtxt", {"deep.onnxtxt", "nesting"});
}

TEST_F(RefusalTest, TruncatedExecutable) {
  for (const std::string size : {"20", "200", "-1"}) {
    Succeed("head -c " + size + " gather.weftx >cut.weftx");
    ExpectRefusal("weft-vm cut.weftx --output=@y.npy", {"cut.weftx", "truncated"});
    ExpectRefusal("weft-run cut.weftx --output=@y.npy", {"cut.weftx", "truncated"});
  }
  ExpectRefusal("weft-vm gather.onnxtxt", {"gather.onnxtxt", "weft"});
}

TEST_F(RefusalTest, TruncatedInput) {
  Succeed(R"(weft-vm gather.weftx --input=3x2xf32 --input=3xi64 --output=@whole.npy
             head -c -4 whole.npy >cut.npy; head -c 23 whole.npy >cut.bin)");
  ExpectCallRefused("--input=@cut.npy --input=1xi64", {"cut.npy", "truncated"});
  ExpectCallRefused("--input=3x2xf32=@cut.bin --input=1xi64", {"cut.bin", "24 bytes, not 23"});
}

TEST_F(RefusalTest, UnsupportedOperators) {
  WriteModel("odd", "(float[2] x) => (float[2] z) { y = Frobnicate (x) z = Twiddle (y) }");
  ExpectEveryToolRefuses("odd.onnxtxt", {"odd.onnxtxt", "Frobnicate", "Twiddle"});
}

TEST_F(RefusalTest, WrongInput) {
  ExpectCallRefused("--input=3x2xf32 --input=2xi32", {"ids", "i32", "i64"});
  ExpectCallRefused("--input=6xf32 --input=2xi64", {"table", "f32[6]", "f32[3,2]"});
  ExpectCallRefused("--input=4x2xf32 --input=2xi64", {"table", "f32[4,2]", "f32[3,2]"});
  ExpectCallRefused("--input=3x2xf32", {"ids"});
  ExpectCallRefused("--input=3x2xf32 --input=1xi64 --input=f32", {"2 inputs (table, ids)"});
  ExpectCallRefused("--input=tabel=3x2xf32 --input=1xi64", {"no input is named 'tabel'"});
}

TEST_F(RefusalTest, IndexOutOfRange) {
  for (const std::string index : {"3", "-4", "4294967296", "-9223372036854775808"}) {
    ExpectCallRefused("--input=3x2xf32 --input=2xi64=0," + index, {"lookup", index, "out of"});
  }
}

TEST_F(RefusalTest, FailureKeepsAnEarlierFile) {
  Write("y.npy", "earlier");
  ExpectRefusal("weft-vm gather.weftx --input=3x2xf32 --input=1xi64=9 --output=@y.npy", {"lookup"});
  // The limit on file sizes is in KiB, so it interrupts the write.
  ExpectRefusal(
      "ulimit -f 1024; weft-vm gather.weftx --input=3x2xf32 --input=200000xi64 --output=@y.npy",
      {"cannot write y.npy", "too large"});
  EXPECT_EQ(Succeed("cat y.npy"), "earlier");
}

TEST_F(RefusalTest, UnwritableOutput) {
  const std::string call = "weft-vm gather.weftx --input=3x2xf32 --input=200000xi64";
  ExpectRefusal("weft-compile gather.onnxtxt -o absent/a.weftx", {"cannot write absent/a.weftx"});
  ExpectRefusal(call + " >/dev/full", {"standard output", "No space"});
  ExpectRefusal(call + " --output_max_element_count=400000 | true", {"Broken pipe"});
}

TEST_F(RefusalTest, BadFlags) {
  const std::string compile = "weft-compile gather.onnxtxt -o a.weftx ";
  ExpectRefusal("weft-run", {"missing MODEL"});
  ExpectRefusal("weft-diff", {"missing MODEL"});
  ExpectRefusal("weft-compile gather.onnxtxt", {"missing -o"});
  ExpectRefusal(compile + "second.onnx", {"second.onnx"});
  ExpectRefusal(compile + "--fast", {"--fast"});
  ExpectRefusal(compile + "-O4", {"-O", "0 to 3"});
  ExpectRefusal(compile + "--target=tpu", {"tpu"});
  ExpectRefusal(compile + "--cpu=z80", {"z80"});
  ExpectRefusal(compile + "--dim=n", {"--dim", "NAME=1"});
  ExpectRefusal(compile + "--dim=absent=1", {"absent"});
  ExpectRefusal(compile + "--shape=absent=1xf32", {"absent"});
  ExpectRefusal(compile + "--shape=ids=2xf32", {"ids"});
  ExpectRefusal(compile + "--print-ir-after=absent", {"absent", "legalize"});
  ExpectRefusal("weft-opt gather.onnxtxt --passes=absent", {"absent"});
  ExpectRefusal("weft-run gather.weftx -O0", {"-O", "already compiled"});
  ExpectRefusal("weft-vm gather.weftx --threads=two", {"--threads", "two"});
  ExpectRefusal("weft-vm gather.weftx --atol=nan", {"--atol"});
  ExpectRefusal("weft-vm gather.weftx --function=absent", {"absent"});
  ExpectRefusal("weft-vm gather.weftx --device=vulkan", {"vulkan"});
  ExpectRefusal("weft-vm gather.weftx --device=cuda", {"cuda", "cpu"});
  ExpectRefusal("weft-vm gather.weftx --output=y.npy", {"@FILE.npy"});
  ExpectRefusal("weft-diff gather.onnxtxt --against=ort", {"ort"});
  ExpectRefusal("weft-diff gather.onnxtxt --against=stored", {"no stored outputs"});
  ExpectRefusal("weft-diff .", {"no model.onnx"});
}

}  // namespace
}  // namespace weft::tools
