#ifndef WEFT_PASSES_NARROW_PRODUCTS_H_
#define WEFT_PASSES_NARROW_PRODUCTS_H_

#include "passes/pass.h"

namespace weft {

// Gives an i32 sum of products of 8-bit values less their zero points the narrow operands that the
// target multiplies several at a time. The result is exactly the same. Finds most before Maps are
// inlined.
void NarrowProducts(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_NARROW_PRODUCTS_H_
