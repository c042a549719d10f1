#ifndef WEFT_TOOLS_FUZZ_CHECK_H_
#define WEFT_TOOLS_FUZZ_CHECK_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/session.h"
#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

struct Trial {
  TestCase test;
  std::vector<std::string> first_passes;  // They run before the pipeline.
};

struct Failure {
  size_t position = 0;
  std::string message;
};

// Compiles and runs the trials in one child process, up to the first wrong result, error, crash or
// hang. The caller must have no other thread.
std::optional<Failure> FindFirstFailure(std::span<const Trial> trials,
                                        const SessionOptions& options);
std::optional<std::string> FindFailure(const Trial& trial, const SessionOptions& options);

// Any passes in any order, and sometimes none.
std::vector<std::string> RandomPasses(uint64_t seed);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_CHECK_H_
