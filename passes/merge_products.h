#ifndef WEFT_PASSES_MERGE_PRODUCTS_H_
#define WEFT_PASSES_MERGE_PRODUCTS_H_

#include "passes/pass.h"

namespace weft {

// Joins Contracts that multiply the same rows by different weights, such as attention's queries,
// keys and values, into one with all their columns. This saves launches, so it only applies where
// the target gathers its operands, as a GPU does. PackOperands then stores the weights side by
// side.
void MergeProducts(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_MERGE_PRODUCTS_H_
