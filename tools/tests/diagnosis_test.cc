// What weft-diff makes of a compiler with planted faults.

#include <string>

#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

const std::string kFaultyDiff = "$DATA/../tools/tests/faulty_diff ";

class DiagnosisTest : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    // The fault needs two nodes, and a sine of something else comes before them.
    WriteModel("m", R"((float[n,2] x, float[2] unrelated) => (y, other)
      <float[2,2] w = {1, 2, 3, 4}> {
        a = Sin (x)
        other = Neg (unrelated)
        b = MatMul (a, w)
        c = Abs (b)
        [culprit] d = Sin (c)
        e = Softmax (d)
        y = Add (e, a) })");
  }
};

TEST_F(DiagnosisTest, NamesTheNodeAndThePassAndWritesAMinimalCase) {
  const Outcome outcome = Run(kFaultyDiff + "m.onnxtxt -o cases");
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_MENTIONS(outcome.out, "diverge from interpreter is Sin node 'culprit'");
  EXPECT_MENTIONS(outcome.out, "cases/case_0 shows it with 2 of the model's nodes");
  EXPECT_MENTIONS(outcome.out, ", inline_maps\n");
  EXPECT_EQ(Run(kFaultyDiff + "cases").status, 1);
  Succeed("weft-diff cases");
}

TEST_F(DiagnosisTest, ComparesAnyTwoSides) {
  Succeed(kFaultyDiff + "m.onnxtxt --subject=cuda-sim --against=O1,cpu,interpreter");
  EXPECT_EQ(Run(kFaultyDiff + "m.onnxtxt --subject=O2 --against=compiled").status, 1);
  const std::string external = "m.onnxtxt --against=onnx-reference --python=";
  const std::string python = "$DATA/../external/python311/bin/python";
  Succeed("weft-diff " + external + python);
  EXPECT_MENTIONS(Run(kFaultyDiff + "--bisect " + external + python).out,
                  "diverge from onnx-reference is Sin node 'culprit'");
  ExpectRefusal("weft-diff " + external + "./absent", {"./absent", "No such file"});
}

TEST_F(DiagnosisTest, BisectsPastValuesThatPythonCannotReturn) {
  WriteModel("listed", R"((float[2] x) => (y) <int64 first = {0}> {
    list = SequenceConstruct (x)
    a = SequenceAt (list, first)
    b = Abs (a)
    [culprit] y = Sin (b) })");
  EXPECT_MENTIONS(Run(kFaultyDiff + "listed.onnxtxt --bisect --against=onnx-reference " +
                      "--python=$DATA/../external/python311/bin/python")
                      .out,
                  "diverge from onnx-reference is Sin node 'culprit'");
}

TEST_F(DiagnosisTest, StartsPythonOnceAndAgainAfterItDies) {
  Write("python", R"(#!/bin/bash
echo >>starts
if [[ $(wc -l <starts) == 1 ]]; then kill -KILL $$; fi
exec $DATA/../external/python311/bin/python "$@")");
  const Outcome outcome =
      Run("chmod +x python; export DATA; weft-diff m.onnxtxt m.onnxtxt m.onnxtxt "
          "--against=onnx-reference "
          "--python=./python");
  EXPECT_MENTIONS(outcome.out, "./python: Killed");
  EXPECT_MENTIONS(outcome.out, "2 passed, 0 differ, 1 errors");
  EXPECT_EQ(Succeed("cat starts"), "\n\n");
}

TEST_F(DiagnosisTest, OutlivesACrashAndWritesJson) {
  WriteModel("crash", "(float[2] x) => (y) { y = Tan (x) }");
  WriteModel("fine", "(float[2] x) => (y) { y = Neg (x) }");
  const Outcome outcome =
      Run(kFaultyDiff + "crash.onnxtxt m.onnxtxt fine.onnxtxt --isolate --bisect --json=-");
  EXPECT_EQ(outcome.status, 2);
  const nlohmann::json cases = nlohmann::json::parse(outcome.out).at("cases");
  EXPECT_EQ(cases[0].at("verdict"), "ERROR");
  EXPECT_EQ(cases[1].at("differences")[0].at("node"), "Sin node 'culprit'");
  EXPECT_EQ(cases[1].at("differences")[0].at("pass"), "inline_maps");
  EXPECT_EQ(cases[2].at("verdict"), "PASS");
}

}  // namespace
}  // namespace weft::tools
