#ifndef WEFT_OPS_HOST_VALUES_H_
#define WEFT_OPS_HOST_VALUES_H_

#include <string>
#include <vector>

#include "ir/builder.h"
#include "ops/definition.h"

// Calls of builtins, and the types of values whose sizes only the host finds out.

namespace weft::ops {

// Each undefined dimension of a tensor among `types` becomes a new symbol.
Values NewValues(Builder& b, std::vector<Type> types);
Values CallBuiltin(Builder& b, const std::string& name, Values inputs, std::vector<Type> types);
Value CallBuiltin(Builder& b, const std::string& name, Values inputs, const Type& type);

Value IntLiteral(int64_t value);

// A type that covers both. Dimensions on which they disagree are undefined. If tensors disagree on
// the rank, the result is an optional without one, since a plain tensor always has a rank.
//
// A sequence or optional without a rank is usually an empty one, so it takes the rank of the
// other. The builtins that take an element out check that.
Type JoinTypes(const Type& a, const Type& b);

}  // namespace weft::ops

#endif  // WEFT_OPS_HOST_VALUES_H_
