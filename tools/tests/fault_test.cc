// Faults of the machine give a clear error or the right result, and spare earlier files.

#include <string>

#include "gtest/gtest.h"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

class FaultTest : public ShellTest {
 protected:
  void SetUp() override {
    ShellTest::SetUp();
    WriteModel("small", "(float[2] x) => (y) <float[2] w = {3, 4}> { y = Mul (x, w) }");
    // Its weight is 12 MB of zeros.
    Write("large.weft", "weft 1 func f(%x: f32[1]) { const @w = f32[3000000] base64 \"" +
                            std::string(16'000'000, 'A') + "\" %y = Add(%x, @w) return %y }");
    Succeed("weft-compile small.onnxtxt -o m.weftx; cp m.weftx earlier.weftx");
  }
};

TEST_F(FaultTest, ACompileThatIsKilledWhileItWritesLeavesAWholeFile) {
  Succeed(R"(weft-compile large.weft -o whole.weftx
             weft-compile large.weft -o m.weftx &
             while kill -0 $! && ! compgen -G 'm.weftx?*'; do :; done
             kill -KILL $!; wait
             cmp m.weftx earlier.weftx || cmp m.weftx whole.weftx)");
  Succeed("weft-compile large.weft -o m.weftx && cmp m.weftx whole.weftx");
}

TEST_F(FaultTest, AFullDiskKeepsTheEarlierExecutable) {
  ExpectRefusal("weft-compile large.weft -o /dev/full", {"/dev/full", "No space"});
  ExpectRefusal("ulimit -f 1024; weft-compile large.weft -o m.weftx", {"cannot write m.weftx"});
  Succeed("cmp m.weftx earlier.weftx");
}

TEST_F(FaultTest, AFlippedBitIsRefusedOrHarmless) {
  const std::string whole = Succeed("cat m.weftx");
  int refusals = 0;
  for (size_t position = 0; position < whole.size(); position += 1 + position / 4) {
    std::string flipped = whole;
    flipped[position] = static_cast<char>(flipped[position] ^ (1 << position % 8));
    Write("flipped.weftx", flipped);
    const Outcome outcome = Run("weft-vm flipped.weftx --input=2xf32=2");
    if (outcome.status == 0) {
      EXPECT_EQ(outcome.out, "result[0]: y\n2xf32=6 8\n") << position;
      continue;
    }
    ++refusals;
    EXPECT_EQ(outcome.status, 2) << position;
    EXPECT_MENTIONS(outcome.err, "flipped.weftx");
  }
  EXPECT_GT(refusals, 20);
}

TEST_F(FaultTest, NoHomeIsNeededAndABadTemporaryFolderIsNamed) {
  const std::string run = " weft-run small.onnxtxt --input=2xf32=2 --expected_output=2xf32=6,8";
  for (const char* variables : {"env -u HOME", "HOME=/absent", "HOME=/proc"})
    Succeed(variables + run);
  ExpectRefusal("TMPDIR=/absent" + run, {"TMPDIR"});
}

}  // namespace
}  // namespace weft::tools
