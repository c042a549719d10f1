// Series of calls with state between them.

#include <string>

#include "gtest/gtest.h"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

using StateTest = ShellTest;

const std::string kModel = " $DATA/examples/history.onnxtxt";
const std::string kCalls =
    " --state=present=past --input=1x2xf32=1,2 --then=2x2xf32=3,4,5,6 --then=x=1x2xf32=7";

TEST_F(StateTest, EveryRouteCarriesTheCache) {
  Succeed("weft-compile -o m.weftx" + kModel);
  for (const std::string& command :
       {"weft-run" + kModel, "weft-run -O0" + kModel, "weft-run --target=cuda-sim" + kModel,
        std::string("weft-vm m.weftx")}) {
    Succeed(command + kCalls +
            " --expected_output=2xf32=16,19 --expected_output=4x2xf32=1,2,3,4,5,6,7,7");
  }
  EXPECT_MENTIONS(Succeed("weft-vm m.weftx --info"), "present extends past along axis 0");
  EXPECT_MENTIONS(Succeed("weft-vm m.weftx --benchmark --benchmark_runs=3" + kCalls), "runs=3");
}

TEST_F(StateTest, ExplainsMistakes) {
  const std::string run = "weft-run" + kModel + " --input=1x2xf32";
  ExpectRefusal(run + " --state=present", {"OUTPUT=INPUT"});
  ExpectRefusal(run + " --state=sums=past", {"'sums' of type f32[2]", "'past'"});
  ExpectRefusal(run + " --state=present=past --then=1x3xf32 --then=1x2xf32", {"call 2", "'x'"});
}

}  // namespace
}  // namespace weft::tools
