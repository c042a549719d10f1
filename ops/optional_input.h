#ifndef WEFT_OPS_OPTIONAL_INPUT_H_
#define WEFT_OPS_OPTIONAL_INPUT_H_

#include "ir/builder.h"
#include "ir/registry.h"
#include "ir/value.h"

// For operators that hand their optional inputs on to others.

namespace weft::ops {

// Undefined if absent.
inline Value OptionalInput(const OperatorCall& call, int i) {
  return call.has_input(i) ? call.input(i) : Value();
}

// `x` plus input `i`, if there is one.
inline Value PlusInput(Builder& b, const Value& x, const OperatorCall& call, int i) {
  return call.has_input(i) ? b.Call("Add", {x, call.input(i)}) : x;
}

}  // namespace weft::ops

#endif  // WEFT_OPS_OPTIONAL_INPUT_H_
