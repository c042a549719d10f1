#ifndef WEFT_TOOLS_FUZZ_TEST_CASE_H_
#define WEFT_TOOLS_FUZZ_TEST_CASE_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "tools/values/compare.h"

namespace weft::fuzz {

using Names = std::vector<std::string>;
using Tensors = std::map<std::string, Tensor>;

struct Call {
  std::string op;
  std::string attributes;  // As ONNX's text form has them between "<" and ">".
  Names inputs;            // An empty name is an absent input.
  Names outputs;
  Names captures;  // What its private calls, and the graphs among its attributes, read.
  // Calls just before it, whose results it alone reads. Those need not be tensors, nor repeatable.
  std::vector<Call> private_calls;
};

// A model, and the value of each of its tensors in one or more calls. Whatever is read but is
// neither computed nor constant is an input.
struct TestCase {
  std::vector<Call> calls;
  Names outputs;
  std::set<std::string> constants;
  // For inputs: the name of each dimension, or an empty one where it is static.
  std::map<std::string, Names> dimension_names;
  std::vector<Tensors> data_sets;
};

// As ONNX's text form spells the types that the fuzzer uses.
std::string OnnxTypeName(DType dtype);

Names InputsOf(const TestCase& test);

// The model's nodes, private ones included, in order.
std::vector<Call> NodesOf(const TestCase& test);

// Drops the calls that no output needs.
void RemoveDeadCalls(TestCase& test);

std::string ToOnnxText(const TestCase& test);

// Writes the layout that weft-diff reads.
void WriteCaseFolder(const TestCase& test, const std::string& path);

// The largest finite magnitude in a floating-point tensor, and otherwise zero.
double Magnitude(const Tensor& tensor);

// How far rounding may take a result from `expected`.
tools::Tolerance ToleranceFor(const Tensor& expected);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_TEST_CASE_H_
