#include "ir/verifier/verifier.h"

#include <functional>
#include <string>

#include "base/status.h"
#include "gtest/gtest.h"
#include "ir/text/parser.h"

namespace weft {
namespace {

constexpr std::string_view kValid = R"(weft 1
func main(%x: f32[n, 3], %k: i64[]) {
  bind signed k = %k
  %sums: f32[n] = reduce (i < n) over (r < 3) {
    init s = f32(0)
    each x = %x[i, r]
    step s = s + x
    %sums[i] = s
  } at "sum"
  %y: f32[m] = if k < 0 with (%sums) then (%a: f32[n]) { yield %a }
  else (%b: f32[n]) { yield f32[2]{1, 2} }
  %done: bool[] = loop (bool[]{true}) do (%go: bool[]) { yield bool[]{false} }
  return %y
})";

Stage& Sum(Region& body) { return body.nodes[1].kernel.stages[0]; }

TEST(VerifierTest, NamesEachBrokenRule) {
  const std::pair<std::string, std::function<void(Region&)>> cases[] = {
      {"node 1: an input of type f32[n] is not defined earlier",
       [](Region& r) { std::swap(r.nodes[1], r.nodes[2]); }},
      {"node 1: symbol k is not bound", [](Region& r) { r.nodes.erase(r.nodes.begin()); }},
      {"node 4: k is not a new symbol", [](Region& r) { r.nodes.push_back(r.nodes[0]); }},
      {"must be a new value", [](Region& r) { r.nodes.push_back(r.nodes[1]); }},
      {"node 2: a result of type f32[n] is not defined earlier",
       [](Region& r) { r.nodes[2].regions[0].results = r.nodes[2].inputs; }},
      {"node 2: expected 1 results, not 0", [](Region& r) { r.nodes[2].regions[1].results = {}; }},
      {"f32[n,3] flows into one of type f32[n]",
       [](Region& r) { r.nodes[2].inputs = {r.parameters[0]}; }},
      {"a loop carries a bool scalar first",
       [](Region& r) { r.nodes[3].inputs = {r.parameters[1]}; }},
      {"node 1 at sum: stage 0, a reduce: a store uses r, which is not in scope",
       [](Region& r) { Sum(r).stores[0].indices = Sum(r).inner_axes; }},
      {"an identity uses r",
       [](Region& r) { Sum(r).accumulators[0].identity = Sum(r).accumulators[0].element; }},
      {"a store puts index into f32[n]", [](Region& r) { Sum(r).stores[0].value = 1; }},
      {"f32[n] is given 0 indices", [](Region& r) { Sum(r).stores[0].indices = {}; }},
      {"axis i is declared twice", [](Region& r) { Sum(r).inner_axes.push_back(Sum(r).axes[0]); }},
      {"it cannot accumulate", [](Region& r) { Sum(r).primitive = Primitive::kMap; }},
      {"reads f32[n] before it is written",
       [](Region& r) { Sum(r).stores[0].value = r.nodes[1].outputs[0]({0}); }},
      {"its inputs and outputs are not those of its kernel",
       [](Region& r) { r.nodes[1].inputs = {}; }},
      {"each parameter and result needs one name", [](Region& r) { r.results = {}; }},
  };
  const Module valid = OrFail(ParseModule(kValid, "a.weft", {}));
  EXPECT_TRUE(Verify(valid).ok());
  for (const auto& [expected, damage] : cases) {
    Module module = valid;
    damage(module.functions[0].body);
    const std::string message(Verify(module).message());
    EXPECT_NE(message.find(expected), std::string::npos) << message << "\nlacks: " << expected;
  }
}

}  // namespace
}  // namespace weft
