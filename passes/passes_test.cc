// Runs each file in passes/testdata/. docs/ir.md describes them.

#include <cstdlib>
#include <filesystem>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/error.h"
#include "base/file.h"
#include "base/status.h"
#include "gtest/gtest.h"
#include "ir/interpreter/interpreter.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "ir/verifier/verifier.h"
#include "ops/standard.h"
#include "passes/named_passes.h"
#include "tools/values/compare.h"

namespace weft {
namespace {

constexpr std::string_view kSeparator = "# expected:\n";

// The items of the line that starts with `prefix`.
std::vector<std::string> Directive(std::string_view text, std::string_view prefix) {
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (!line.starts_with(prefix)) continue;
    return absl::StrSplit(line.substr(prefix.size()), absl::ByAnyChar(", "), absl::SkipEmpty());
  }
  return {};
}

std::vector<HostValue> RandomInputs(const Function& function, std::map<std::string, int64_t> sizes,
                                    std::mt19937& random) {
  std::vector<HostValue> inputs;
  for (const Value& parameter : function.body.parameters) {
    std::vector<int64_t> shape;
    for (const Expr& dim : parameter.shape()) {
      shape.push_back(dim.AsInt() ? *dim.AsInt()
                                  : sizes.try_emplace(dim.name(), random() % 6).first->second);
    }
    const Tensor tensor = Tensor::Uninitialized(parameter.dtype(), shape);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const double value = IsFloat(tensor.dtype()) ? static_cast<double>(random() % 2001) / 1000 - 1
                                                   : static_cast<double>(random() % 3);
      tensor.Set(i, Scalar::FromDouble(tensor.dtype(), value));
    }
    inputs.emplace_back(tensor);
  }
  return inputs;
}

void ExpectSameResults(const Function& before, const Function& after, std::string_view text) {
  std::map<std::string, int64_t> sizes;
  for (const std::string& item : Directive(text, "# sizes:")) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(item, '=');
    sizes[parts.first] = std::stoll(parts.second);
  }
  const bool is_static = std::ranges::all_of(
      before.body.parameters, [](const Value& x) { return StaticShape(x.shape()).has_value(); });
  const int wanted = is_static || !sizes.empty() ? 2 : 8;
  std::mt19937 random(1);
  int compared = 0;
  // Inputs that the function refuses do not count.
  for (int trial = 0; trial < 200 && compared < wanted; ++trial) {
    const std::vector<HostValue> inputs = RandomInputs(before, sizes, random);
    const auto expected = Interpret(before, inputs, StandardOperators(), {.seed = 1});
    ASSERT_FALSE(absl::IsInternal(expected.status())) << expected.status();
    if (!expected.ok()) continue;
    const auto actual = OrFail(Interpret(after, inputs, StandardOperators(), {.seed = 1}));
    ASSERT_EQ(actual.size(), expected->size());
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_EQ(tools::FindDifference(actual[i], (*expected)[i]).value_or(""), "");
    }
    ++compared;
  }
  EXPECT_GT(compared, 0) << "no random input was valid";
}

std::vector<Tensor> InterpretWeights(const Function& function,
                                     const std::vector<Tensor>& arguments) {
  const std::vector<HostValue> inputs(arguments.begin(), arguments.end());
  std::vector<Tensor> results;
  for (const HostValue& result : OrFail(Interpret(function, inputs, StandardOperators()))) {
    results.push_back(std::get<Tensor>(result));
  }
  return results;
}

class PassTest : public testing::TestWithParam<std::string> {};

TEST_P(PassTest, GivesTheExpectedTextAndTheSameResults) {
  const std::string path = "passes/testdata/" + GetParam() + ".weft";
  const std::pair<std::string, std::string> file =
      absl::StrSplit(ReadFile(path), absl::MaxSplits(kSeparator, 1));
  const auto& [input, expected] = file;
  const PassContext context{
      .registry = StandardOperators(),
      .costs = {.dot_length = 4, .has_many_threads = true, .streams_softmax = true},
      .evaluate = InterpretWeights};
  const Module before = OrFail(ParseModule(input, path, context.registry));
  const std::vector<std::string> passes = Directive(input, "# passes:");
  ASSERT_FALSE(passes.empty());
  Module after = before;
  for (const std::string& name : passes) {
    for (Function& function : after.functions) FindPass(name)(function, context);
    ASSERT_EQ(Verify(after).message(), "") << "after " << name << ":\n" << Print(after);
  }
  const std::string actual = Print(after);
  if (std::getenv("WEFT_UPDATE_EXPECTED") != nullptr) {
    WriteFile(std::filesystem::canonical(path), absl::StrCat(input, kSeparator, actual));
  } else {
    EXPECT_EQ(actual, expected);
  }
  EXPECT_EQ(Print(OrFail(ParseModule(actual, "the result", context.registry))), actual);
  for (size_t i = 0; i < before.functions.size(); ++i) {
    ExpectSameResults(before.functions[i], after.functions[i], input);
  }
}

std::vector<std::string> CaseNames() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("passes/testdata")) {
    names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Files, PassTest, testing::ValuesIn(CaseNames()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace weft
