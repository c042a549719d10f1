// Every release must run this file, so never compile it again. The expected values are those of
// ONNX Runtime.

#include <string>

#include "gtest/gtest.h"
#include "tools/tests/shell.h"

namespace weft::tools {
namespace {

using CompatibilityTest = ShellTest;

TEST_F(CompatibilityTest, RunsVersion1) {
  const std::string run =
      "weft-vm $DATA/compatibility/version1.weftx --input=x=2x3xf32=1,2,3,-1,0,1 "
      "--input=trips=i64=2 --input=words=2xstring=ab,c "
      "--expected_output=positives=2x3xi64=0,0,1,0,1,1 --expected_output=sums=2x2xf32=4,18,6,27 "
      "--expected_output=doubled=2xstring=abab,cc --expected_output=shape=2xi64=2,2 ";
  EXPECT_MENTIONS(
      Succeed(run + "--input=rows=2xi64=1,0 --input=flip=i1=1 "
                    "--expected_output=y=2x2xf32=1.107149,-1.325818,-1.325818,-1.373401"),
      "5 of 5 outputs");
  Succeed(run +
          "--input=rows=1xi64=-2 --input=flip=i1=0 --expected_output=y=1x2xf32=0.488106,0.511894");
  ExpectRefusal(run + "--input=rows=1xi64=7 --input=flip=i1=0", {"Gather", "7"});
}

}  // namespace
}  // namespace weft::tools
