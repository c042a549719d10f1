#ifndef WEFT_TOOLS_FUZZ_STANDARD_CALLS_H_
#define WEFT_TOOLS_FUZZ_STANDARD_CALLS_H_

#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

// Weft takes more element types and operators than ONNX defines, and another runtime refuses a
// model for one such call. This removes those, perhaps all. Their results become inputs.
TestCase WithStandardCallsOnly(TestCase test);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_STANDARD_CALLS_H_
