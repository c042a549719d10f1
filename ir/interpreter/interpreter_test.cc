#include "ir/interpreter/interpreter.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "gtest/gtest.h"
#include "ir/text/parser.h"

namespace weft {
namespace {

// Runs `body` on x = [[3, 1, 2], [6, 5, 4]], and gives the elements of %y or the error.
std::string Outcome(const std::string& body, const std::string& type = "i32[m, n]") {
  const Module module = OrFail(ParseModule(
      absl::StrCat("weft 1 func main(%x: ", type, ") {", body, " return %y }"), "a.weft", {}));
  const HostValue x = Tensor::FromInts(DType::kI32, {2, 3}, {3, 1, 2, 6, 5, 4});
  const auto results = Interpret(module.functions[0], {&x, 1}, {});
  if (!results.ok()) return results.status().ToString();
  const auto& y = std::get<Tensor>((*results)[0]);
  std::string text = y.TypeString();
  for (int64_t i = 0; i < y.size(); ++i) text += " " + y.Get(i).ToString();
  return text;
}

TEST(InterpreterTest, MapsWithMasks) {
  EXPECT_EQ(Outcome("%y: i32[n] = map (i < n) { %y[i] = %x[1, i + 1 if i + 1 < n] }"),
            "i32[3] 5 4 0");
}

TEST(InterpreterTest, AdvancesAllAccumulatorsAtOnce) {
  EXPECT_EQ(Outcome(R"(%y: i64[m] = reduce (i < m) over (r < n) {
      init best = i32(99) init place = i64(0)
      each x = %x[i, r] each here = i64(r)
      step best = min(best, x) step place = select(x < best, here, place)
      %y[i] = place })"),
            "i64[2] 1 2");
}

TEST(InterpreterTest, ContractsOverNothingToTheIdentity) {
  const auto gram = [](const std::string& extent) {
    return Outcome(
        "%y: i32[m, m] = contract (i < m, j < m) over (r < " + extent +
        ") { init s = i32(0) each p = %x[i, r] * %x[j, r] step s = s + p %y[i, j] = s }");
  };
  EXPECT_EQ(gram("n"), "i32[2,2] 14 31 31 77");
  EXPECT_EQ(gram("n - 3"), "i32[2,2] 0 0 0 0");
}

TEST(InterpreterTest, ScansAndScattersInTiles) {
  EXPECT_EQ(Outcome(R"(%y: i32[m, 2] = kernel tile (t < m) scratch (%sums: i32[n]) {
      scan () over (r < n) { init s = i32(0) each x = %x[t, r] step s = s + x %sums[r] = s }
      map (j < 2) { %y[t, j] = 0 }
      scatter () over (r < n) { %y[t, r % 2] = %y[t, r % 2] + %sums[r] } })"),
            "i32[2,2] 9 4 21 11");
}

TEST(InterpreterTest, CarriesScratchFromStepToStep) {
  EXPECT_EQ(Outcome(R"(%y: i32[m, n] = kernel tile (i < m) over (t < n) scratch (%h: i32[]) {
      map () { %h[if t == 0] = 0 }
      map () { %y[i, t] = %h[] }
      map () { %h[] = %h[] * 10 + %x[i, t] } })"),
            "i32[2,3] 0 3 31 0 6 65");
}

TEST(InterpreterTest, RunsSerialPrograms) {
  EXPECT_EQ(Outcome(R"(%y: i32[m, n] = serial (i < m) scratch (%t: i32[n]) {
      for k < n { %t[k] = %x[i, k] }
      a, b = n - 1, 0
      a, b = b, a
      while a < b { %t[a] = %t[b], %t[b] = %t[a]  a, b = a + 1, b - 1 }
      for k < n { if i == 0 { %y[i, k] = %t[k] } else { %y[i, k] = -%t[k] } } })"),
            "i32[2,3] 2 1 3 -4 -5 -6");
}

TEST(InterpreterTest, BindsSymbolsAnewOnEachTrip) {
  EXPECT_EQ(Outcome(R"(%end: bool[], %y: i32[total] = loop (bool[]{true}, i32[0]{}, %x)
      do (%go: bool[], %part: i32[k], %z: i32[m, n]) {
        %more: i32[k + 1] = map (i < k + 1) { %more[i] = select(i < k, %part[i if i < k], %z[0, k]) }
        yield bool[]{k + 1 < n}, %more })"),
            "i32[3] 3 1 2");
}

TEST(InterpreterTest, RunsOnlyTheChosenBranch) {
  EXPECT_EQ(Outcome(R"(%k: i64[] = map () { %k[] = i64(%x[0, 2]) }
      bind k = %k
      %y: i64[s] = if k == m with () then () { yield i64[2]{k, n} }
      else () { require false, "taken" yield i64[0]{} })"),
            "i64[2] 2 3");
}

TEST(InterpreterTest, ReportsFailures) {
  const std::string copy = " %y: i32[] = map () { %y[] = %x[0, 0] }";
  EXPECT_EQ(Outcome("require m == n, \"{} is not {}\", m, n at \"here\"" + copy),
            "INVALID_ARGUMENT: here: 2 is not 3");
  EXPECT_EQ(Outcome("assume m == n, \"square\"" + copy), "FAILED_PRECONDITION: square");
  EXPECT_EQ(Outcome(copy, "i32[n, n]"),
            "FAILED_PRECONDITION: input 'x' must be i32[n,n], not i32[2,3]");
  EXPECT_EQ(Outcome(copy, "i32[n, 4]"),
            "INVALID_ARGUMENT: input 'x' must be i32[n,4], not i32[2,3]");
  EXPECT_EQ(Outcome(R"(%y: i32[n] = map (i < n) { let k = index(%x[0, i])
      %y[i] = %x[0, k if check(k < n, k, "index {} is out of range")] } at "gather")"),
            "INVALID_ARGUMENT: gather: index 3 is out of range");
  EXPECT_EQ(Outcome("%y: i32[] = map () { %y[] = %x[0, n] }"),
            "INTERNAL: internal error: a kernel reaches index 3 on axis 1 of i32[2,3]");
}

}  // namespace
}  // namespace weft
