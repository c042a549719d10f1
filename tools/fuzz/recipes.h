#ifndef WEFT_TOOLS_FUZZ_RECIPES_H_
#define WEFT_TOOLS_FUZZ_RECIPES_H_

#include <cstdint>

#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

// A valid model of at least one call and about `most_calls` at most, which depends only on the
// arguments and on what the interpreter computes.
TestCase Generate(uint64_t seed, int most_calls);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_RECIPES_H_
