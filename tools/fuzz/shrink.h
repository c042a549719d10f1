#ifndef WEFT_TOOLS_FUZZ_SHRINK_H_
#define WEFT_TOOLS_FUZZ_SHRINK_H_

#include <functional>

#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

// Removes data sets, outputs, calls and dynamic dimensions for as long as the case still `fails`.
// A removed call's results become inputs with the same values, so the case stays valid.
TestCase Shrink(TestCase test, const std::function<bool(const TestCase&)>& fails);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_SHRINK_H_
