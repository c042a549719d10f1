// Compiles an embedding and a product whose weights are the same matrix.

#include <random>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/substitute.h"
#include "base/status.h"
#include "compiler/compiler.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "ops/standard.h"
#include "tools/values/compare.h"
#include "vm/executable.h"

namespace weft {
namespace {

constexpr int64_t kWords = 3001;  // The last panel is not full.
constexpr int64_t kDepth = 48;

// @table is [words, depth], and @transposed has the same elements but for `last_change`.
Module Model(const std::string& body, DType dtype = DType::kF32, double last_change = 0) {
  const Tensor table = Tensor::Uninitialized(dtype, {kWords, kDepth});
  const Tensor transposed = Tensor::Uninitialized(dtype, {kDepth, kWords});
  std::mt19937 random(1);
  for (int64_t i = 0; i < table.size(); ++i) {
    const double x = static_cast<double>(random() % 64) / 64;
    table.Set(i, Scalar::FromDouble(dtype, x));
    transposed.Set(i % kDepth * kWords + i / kDepth,
                   Scalar::FromDouble(dtype, i + 1 == table.size() ? x + last_change : x));
  }
  const std::string text = absl::Substitute(
      R"(weft 1 func main(%ids: i64[n]) {
        const @table = $0 base64 "$1"
        const @transposed = $2 base64 "$3"
        $4
        return %rows, %logits
      })",
      table.TypeString(), absl::Base64Escape(table.bytes()), transposed.TypeString(),
      absl::Base64Escape(transposed.bytes()), body);
  return OrFail(ParseModule(text, "test", StandardOperators()));
}

constexpr char kAsExported[] = "%rows = Gather(@table, %ids) %logits = MatMul(%rows, @transposed)";

class TiedWeightsTest : public testing::TestWithParam<std::string> {
 protected:
  // Checks the results, and gives the executable's size in matrices of f32.
  static double Copies(const Module& module) {
    const std::string image = OrFail(Compile(module, {.target = GetParam()}));
    const auto executable = OrFail(vm::Executable::Load(image));
    const std::vector<HostValue> ids = {Tensor::FromInts(DType::kI64, {4}, {0, 77, -1, 2999})};
    const auto expected = OrFail(Interpret(module.functions[0], ids, StandardOperators()));
    const auto actual = OrFail(executable->Call(ids));
    EXPECT_EQ(std::get<Tensor>(actual[0]).bytes(), std::get<Tensor>(expected[0]).bytes());
    EXPECT_EQ(tools::FindDifference(actual[1], expected[1]), std::nullopt);
    // This word would be in the padding of the last panel.
    EXPECT_THAT(
        executable->Call({{Tensor::FromInts(DType::kI64, {1}, {kWords})}}).status().message(),
        testing::HasSubstr("3001"));
    return static_cast<double>(image.size()) / (kWords * kDepth * sizeof(float));
  }
};
INSTANTIATE_TEST_SUITE_P(Targets, TiedWeightsTest, testing::Values("cpu", "cuda-sim"));

TEST_P(TiedWeightsTest, AreStoredOnceHoweverTheyAreWritten) {
  for (const char* body : {
           kAsExported,
           "%rows = Gather(@table, %ids) %logits = Gemm(%rows, @table) {transB = 1}",
           "%rows = Gather(@table, %ids) %t = Transpose(@table) %logits = MatMul(%rows, %t)",
           "%t = Gather(@transposed, %ids) {axis = 1} %rows = Transpose(%t) "
           "%logits = MatMul(%rows, @transposed)",
       }) {
    EXPECT_LT(Copies(Model(body)), 1.3) << body;
  }
}

TEST_P(TiedWeightsTest, AreStoredOnceInHalfPrecision) {
  EXPECT_LT(Copies(Model(kAsExported, DType::kF16)), 0.8);
}

TEST_P(TiedWeightsTest, MatricesThatDifferInOneElementAreBothKept) {
  EXPECT_GT(Copies(Model(kAsExported, DType::kF32, 1)), 2);
}

}  // namespace
}  // namespace weft
