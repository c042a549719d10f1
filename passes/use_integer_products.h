#ifndef WEFT_PASSES_USE_INTEGER_PRODUCTS_H_
#define WEFT_PASSES_USE_INTEGER_PRODUCTS_H_

#include "passes/pass.h"

namespace weft {

// Where both factors of a sum of products are dequantized from 8 bits, as in a QDQ model, sums the
// integers exactly and scales the result. Finds them only before Maps are inlined.
void UseIntegerProducts(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_USE_INTEGER_PRODUCTS_H_
