#ifndef WEFT_TOOLS_FUZZ_CHECK_H_
#define WEFT_TOOLS_FUZZ_CHECK_H_

#include <optional>
#include <string>

#include "compiler/session.h"
#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

// Compiles and runs the case in a child process, and describes the first wrong result, error,
// crash or hang. The caller must have no other thread.
std::optional<std::string> FindFailure(const TestCase& test, const SessionOptions& options);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_CHECK_H_
