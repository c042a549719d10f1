#ifndef WEFT_TOOLS_FUZZ_CHECK_H_
#define WEFT_TOOLS_FUZZ_CHECK_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/session.h"
#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

// Compiles and runs the case in a child process, and describes the first wrong result, error,
// crash or hang. `first_passes` run before the pipeline. The caller must have no other thread.
std::optional<std::string> FindFailure(const TestCase& test, const SessionOptions& options,
                                       const std::vector<std::string>& first_passes = {});

// Any passes in any order, and sometimes none.
std::vector<std::string> RandomPasses(uint64_t seed);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_CHECK_H_
