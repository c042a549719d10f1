#include "tools/fuzz/shrink.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace weft::fuzz {
namespace {

// The boldest first.
std::vector<TestCase> Simplifications(const TestCase& test) {
  std::vector<TestCase> simpler;
  for (size_t i = 0; test.outputs.size() > 1 && i < test.outputs.size(); ++i) {
    simpler.emplace_back(test).outputs = {test.outputs[i]};
  }
  if (test.data_sets.size() > 1) {
    for (const Tensors& data : test.data_sets) simpler.emplace_back(test).data_sets = {data};
    return simpler;
  }
  if (!test.dimension_names.empty()) simpler.emplace_back(test).dimension_names.clear();
  for (size_t i = test.calls.size(); i-- > 0;) {
    for (bool exposes_operands : {false, true})
      simpler.push_back(WithoutCall(test, i, exposes_operands));
  }
  return simpler;
}

}  // namespace

TestCase WithoutCall(TestCase test, size_t index, bool exposes_operands) {
  const Call call = test.calls[index];
  test.calls.erase(test.calls.begin() + index);
  for (const std::string& name : call.outputs) std::erase(test.outputs, name);
  for (const std::string& name : call.outputs) {
    if (test.dimension_names.empty()) break;
    for (int64_t extent : test.data_sets[0].at(name).shape()) {
      // Sizes that are equal in one data set need not be in another.
      test.dimension_names[name].push_back(
          test.data_sets.size() > 1 ? "?" : "n" + std::to_string(extent));
    }
  }
  for (const Call& other : test.calls) {
    for (const std::string& name : other.outputs) {
      const bool is_operand = std::ranges::count(call.inputs, name) > 0;
      if (exposes_operands && is_operand && std::ranges::count(test.outputs, name) == 0) {
        test.outputs.push_back(name);
      }
    }
  }
  return test;
}

TestCase Shrink(TestCase test, const std::function<bool(const TestCase&)>& fails) {
  for (TestCase& candidate : Simplifications(test)) {
    RemoveDeadCalls(candidate);
    if (!candidate.calls.empty() && fails(candidate)) return Shrink(std::move(candidate), fails);
  }
  return test;
}

}  // namespace weft::fuzz
