// The IR as people write it, at every level of optimization.

#include <algorithm>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/error.h"
#include "base/file.h"
#include "base/host_functions.h"
#include "base/status.h"
#include "compiler/session.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "ops/host_operator.h"
#include "ops/standard.h"
#include "tools/values/compare.h"

namespace weft {
namespace {

using testing::HasSubstr;
using Values = std::vector<HostValue>;

Tensor Floats(const std::vector<double>& values) {
  return Tensor::FromDoubles(DType::kF32, {std::ssize(values)}, values);
}

Tensor Ints(const std::vector<int64_t>& values, DType type = DType::kI64) {
  return Tensor::FromInts(type, {std::ssize(values)}, values);
}

std::unique_ptr<Session> Open(const std::string& text, const SessionOptions& options = {}) {
  const auto source = [text](const ImportOptions& how) {
    return OrFail(ParseModule(text, "a.weft", StandardOperators(),
                              {.input_types = how.input_types, .locates_calls = true}));
  };
  return OrFail(Session::Create(source, options));
}

std::string ManualExample(std::string_view word) {
  for (const std::string_view part : absl::StrSplit(ReadFile("docs/ir.md"), "```")) {
    if (part.starts_with("weft\n") && part.find(word) != part.npos) {
      return std::string(part.substr(5));
    }
  }
  Fail("no example has ", word);
}

void ExpectValues(const absl::StatusOr<Values>& actual, const Values& expected) {
  ASSERT_TRUE(actual.ok()) << actual.status();
  ASSERT_EQ(actual->size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(tools::FindDifference((*actual)[i], expected[i]).value_or(""), "");
  }
}

class LevelTest : public testing::TestWithParam<int> {
 protected:
  // Runs an example, and again without its results.
  void Check(std::string_view word, const Values& inputs, const Values& expected) {
    options_.compile.optimization_level = GetParam();
    std::string text = ManualExample(word);
    ExpectValues(Open(text, options_)->Call(inputs), expected);
    const size_t results = text.find("return") + std::string_view("return").size();
    text.erase(results, text.find('\n', results) - results);
    ExpectValues(Open(text, options_)->Call(inputs), {});
  }

  SessionOptions options_;
};

TEST_P(LevelTest, CallsTuplesAndFma) {
  Check("sum_and_reverse", {Floats({1, 2, 3}), Floats({1, 1, 2})},
        {Floats({11, 11, 13}), Floats({2, 3, 5}), Floats({5, 3, 2})});
}

TEST_P(LevelTest, Shapes) {
  Check("tensor_to_shape", {Ints({2, 3}), Ints({2}, DType::kI32)},
        {Tensor::Zeros(DType::kF32, {3, 2}), Floats({1, 1}), Ints({2}), Ints({6})});
}

TEST_P(LevelTest, OpenTypes) {
  const Type vector = {DType::kI32, Shape(1)};
  options_.model.input_types = {{"pair.0", vector}, {"pair.1", vector}};
  Check("square_of_sum", {Ints({1, 2}, DType::kI32), Ints({3, 3}, DType::kI32)},
        {Ints({16, 25}, DType::kI32)});
}

TEST_P(LevelTest, HostFunctionsRunIfUsedOrImpure) {
  int observed = 0;
  int filtered = 0;
  RegisterHostFunction("observe", [&](std::span<const HostValue>) {
    ++observed;
    return Values();
  });
  RegisterHostFunction("positives", [&](std::span<const HostValue> arguments) {
    ++filtered;
    const auto& x = std::get<Tensor>(arguments[0]);
    std::vector<double> kept(x.data<float>(), x.data<float>() + x.size());
    std::erase_if(kept, [](double value) { return value <= 0; });
    return Values{Floats(kept)};
  });
  Check("host pure", {Floats({1, -2, 3})}, {Floats({7.389056, 22.167168})});
  EXPECT_EQ(observed, 2);
  EXPECT_EQ(filtered, 1);
}

INSTANTIATE_TEST_SUITE_P(All, LevelTest, testing::Range(0, 4));

TEST(LanguageTest, TheMarkerStopsHoisting) {
  for (const std::string marker : {"Identity", "stop_hoisting"}) {
    std::string optimized;
    const auto keep = [&](const std::string&, const Module& after, double) {
      optimized = Print(after);
    };
    Open("weft 1 func f() { %w = " + marker + "(f32[2]{1, 2}) %y = Exp(%w) return %y }",
         {.compile = {.after_pass = keep}});
    EXPECT_EQ(optimized.find("exp(") != optimized.npos, marker == "stop_hoisting") << optimized;
  }
}

TEST(LanguageTest, EachCallHasItsOwnSymbols) {
  const auto session = Open(R"(weft 1
    private func take(%x: ?[n], %count: i64[1]) {
      bind signed k = %count
      require 0 <= k & k <= n, "cannot take {}", k
      %y = Slice(%x, i64[1]{0}, i64[1]{k})
      return %y, shape[n]
    }
    func main(%x: f32[k], %a: i64[1], %b: i64[1]) {
      %first = call take(%x, %a)
      %second = call take(%first[0], %b)
      return %second
    })");
  ExpectValues(session->Call(Values{Floats({4, 5, 6}), Ints({2}), Ints({1})}),
               {Floats({4}), Ints({2})});
  EXPECT_EQ(session->Call(Values{Floats({4, 5, 6}), Ints({1}), Ints({2})}).status().message(),
            "a.weft:4:7 called at a.weft:10:22: cannot take 2");
}

TEST(LanguageTest, MistakesNameTheirPlace) {
  const std::pair<std::string, std::string> mistakes[] = {
      {"%y = call absent(%x)", "there is no function absent"},
      {"%y = call main(%x)", "main calls itself"},
      {"%y = call pair(%x)", "%t must be a tuple"},
      {"%y = call pair((%x, %x))", "dimension 0 of %t[1] and of its type differ: 2 and 3"},
      {"%y = call pair((i32[]{1}, %x))", "%t[0] must be f32, not i32"},
      {"%y = call pair()", "%t has no argument"},
      {"%t = (%x, %x) %y = %t[2]", "a tuple of 2 has no item 2"},
      {"%t = (%x, %x) %y = Neg(%t)", "a tuple cannot stand here"},
      {"%a, %b, %c = (%x, %x)", "3 names for 2 values"},
      {"%y = tensor_to_shape(i64[1]{-1})", "negative"},
  };
  for (const auto& [line, cause] : mistakes) {
    const std::string text = "weft 1 func main(%x: f32[2]) {\n" + line +
                             "\nreturn } private func pair(%t: (f32[*], f32[3])) { return }";
    EXPECT_THAT(ParseModule(text, "a.weft", StandardOperators()).status().message(),
                testing::AllOf(testing::StartsWith("a.weft:2:"), HasSubstr(cause)));
  }
}

TEST(LanguageTest, AFailedCallNamesThePlaceOfAnyKindOfNode) {
  for (
      const std::string line :
      {R"(require n < 1, "too long")", "%y: f32[1] = Gather(%x, %at)",
       R"(%y: f32[1] = map (i < 1) { %y[i] = %x[0 if check(%at[i] < 1, %at[i], "{} is bad")] })"}) {
    const auto session = Open("weft 1 func main(%x: f32[n], %at: i64[1]) {\n" + line +
                              (line.starts_with('%') ? " return %y }" : " return }"));
    EXPECT_THAT(session->Call(Values{Floats({1}), Ints({5})}).status().message(),
                testing::StartsWith("a.weft:2:"));
  }
}

TEST(LanguageTest, AHostFunctionIsACustomOperator) {
  Registry registry = StandardOperators();
  registry["com.example.Scale"] = DefineHostOperator(
      {.function = "scale", .attributes = {"by"}, .result_types = [](const OperatorCall& call) {
         return std::vector{call.input(0).type()};
       }});
  const auto source = [](const ImportOptions& how) {
    return OrFail(ImportOnnxText(R"(<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
      g (float[1] x) => (y) { t = Neg (x) [mine] y = com.example.Scale <by = 2.5> (t) })",
                                 how));
  };
  const auto session = OrFail(Session::Create(source, {.model = {.registry = &registry}}));
  const auto call = [&] { return session->Call(Values{Floats({2})}); };
  EXPECT_THAT(call().status().message(), HasSubstr("'mine': host function 'scale': it is not reg"));
  RegisterHostFunction("scale", [](std::span<const HostValue>) { return Values{Ints({1})}; });
  EXPECT_THAT(call().status().message(), HasSubstr("must be f32 of rank 1, but is i64[1]"));
  RegisterHostFunction("scale", [](std::span<const HostValue> arguments) {
    const auto number = [&](int i) { return std::get<Tensor>(arguments[i]).Get(0).as_double(); };
    return Values{Floats({number(0) * number(1)})};
  });
  ExpectValues(call(), {Floats({-5})});
}

TEST(LanguageTest, AnEndlessLoopCanBeStopped) {
  const auto session = Open(R"(weft 1 func main(%go: bool[]) {
    %end: bool[] = loop (%go) do (%again: bool[]) { yield %again }
    return %end })");
  const Values endless = {Tensor::FromInts(DType::kBool, {}, {1})};
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      session->Call(endless, {.stop = StopConditions::After(0.01)}).status()));
  std::atomic<bool> cancelled = false;
  const std::jthread canceller([&] { cancelled = true; });
  const StopConditions stop = {.is_cancelled = [&] { return cancelled.load(); }};
  EXPECT_TRUE(absl::IsCancelled(session->Call(endless, {.stop = stop}).status()));
  const Values brief = {Tensor::FromInts(DType::kBool, {}, {0})};
  ExpectValues(session->Call(brief), brief);
}

}  // namespace
}  // namespace weft
