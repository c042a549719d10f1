#ifndef WEFT_TOOLS_FUZZ_SHRINK_H_
#define WEFT_TOOLS_FUZZ_SHRINK_H_

#include <functional>

#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

// The results of the removed call become inputs with the same values, so the case stays valid.
// If it `exposes_operands`, those that other calls compute become outputs.
TestCase WithoutCall(TestCase test, size_t index, bool exposes_operands);

// Removes data sets, outputs, calls and dynamic dimensions for as long as the case still `fails`.
TestCase Shrink(TestCase test, const std::function<bool(const TestCase&)>& fails);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_SHRINK_H_
