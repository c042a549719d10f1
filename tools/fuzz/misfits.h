#ifndef WEFT_TOOLS_FUZZ_MISFITS_H_
#define WEFT_TOOLS_FUZZ_MISFITS_H_

#include <cstdint>

#include "tools/fuzz/test_case.h"

namespace weft::fuzz {

// Interprets each call with one operand at a time spoiled: another size, rank or integer value. An
// operator may accept or refuse that. This throws if it blames Weft instead, as the interpreter
// does for an access outside a tensor, which in compiled code would be a crash or a wrong answer.
void TryMisfits(const TestCase& test, uint64_t seed);

}  // namespace weft::fuzz

#endif  // WEFT_TOOLS_FUZZ_MISFITS_H_
