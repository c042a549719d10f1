#include <cmath>
#include <cstdint>
#include <limits>

#include "base/error.h"
#include "base/file.h"
#include "base/scalar.h"
#include "base/status.h"
#include "base/tensor.h"
#include "gtest/gtest.h"

namespace weft {
namespace {

using enum DType;

double Round(DType type, double value) { return Scalar::FromDouble(type, value).as_double(); }

TEST(Scalar, EveryNarrowFloatRoundTrips) {
  for (DType type : {kF16, kBF16, kF8E4M3FN, kF8E4M3FNUZ, kF8E5M2, kF8E5M2FNUZ, kF8E8M0, kF4E2M1}) {
    for (uint64_t bits = 0; bits >> BitWidth(type) == 0; ++bits) {
      const double value = Scalar::FromBits(type, bits).as_double();
      if (std::isnan(value)) continue;
      ASSERT_EQ(Scalar::FromDouble(type, value).bits(), bits) << Name(type);
    }
  }
}

TEST(Scalar, RoundsToEvenAndOverflows) {
  EXPECT_EQ(Round(kF16, 2049), 2048);
  EXPECT_EQ(Round(kF16, 2051), 2052);
  EXPECT_EQ(Round(kF16, 65519), 65504);
  EXPECT_TRUE(std::isinf(Round(kF16, 65520)));
  EXPECT_EQ(Round(kF8E4M3FN, 464), 448);
  EXPECT_TRUE(std::isnan(Round(kF8E4M3FN, 465)));
  EXPECT_EQ(Round(kF4E2M1, -100), -6);
  EXPECT_EQ(Scalar::Highest(kF8E4M3FNUZ).as_double(), 240);
}

TEST(Scalar, IntegersWrapAndFloatsSaturate) {
  EXPECT_EQ(Scalar::FromInt(kI4, 9).as_int(), -7);
  EXPECT_EQ(Scalar::FromInt(kU8, -1).as_int(), 255);
  EXPECT_EQ(Scalar::FromDouble(kI32, -2.9).as_int(), -2);
  EXPECT_EQ(Scalar::FromDouble(kI64, 1e30).as_int(), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(Scalar::FromInt(kU64, -1).as_double(), 0x1p64);
}

TEST(Tensor, PacksNarrowElements) {
  const Tensor tensor = Tensor::FromInts(kI4, {3}, {-1, 2, -8});
  EXPECT_EQ(tensor.ToPackedBytes(), "\x2F\x08");
  EXPECT_EQ(Tensor::FromPackedBytes(kI4, {3}, "\x2F\x08").bytes(), tensor.bytes());
}

TEST(Tensor, RefusesImpossibleSizes) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_EQ(Catch([] { Tensor::Zeros(kF32, {kHuge, kHuge}); }).code(),
            absl::StatusCode::kResourceExhausted);
  EXPECT_EQ(Tensor::Zeros(kF32, {kHuge, kHuge, 0}).size(), 0);
}

TEST(Error, GainsContextAsItRises) {
  EXPECT_EQ(Catch([] { WithContext("node", [] { Fail("rank ", 3); }); }).message(), "node: rank 3");
}

TEST(File, ReplacesWholeFilesAndNamesMissingOnes) {
  const std::string path = testing::TempDir() + "/text";
  WriteFile(path, "an earlier, longer text");
  WriteFile(path, "\xEF\xBB\xBFnew");
  EXPECT_EQ(ReadTextFile(path), "new");
  EXPECT_EQ(Catch([] { ReadFile("absent"); }).message(),
            "cannot read absent: No such file or directory");
}

}  // namespace
}  // namespace weft
