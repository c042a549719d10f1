#ifndef WEFT_OPS_STRINGS_H_
#define WEFT_OPS_STRINGS_H_

#include "ir/registry.h"

namespace weft::ops {

// The operators that only take strings.
Registry StringOperators();

// Extends to strings those operators of `registry` that move, compare or convert elements.
void AcceptStrings(Registry& registry);

}  // namespace weft::ops

#endif  // WEFT_OPS_STRINGS_H_
