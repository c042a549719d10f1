#ifndef WEFT_PASSES_PACK_TABLES_H_
#define WEFT_PASSES_PACK_TABLES_H_

#include "passes/pass.h"

namespace weft {

// Stores several to a byte the constant integers of 2 or 4 bits that kernels look up by data, as in
// a quantized table of embeddings. They would otherwise take a byte each.
void PackTables(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_PACK_TABLES_H_
