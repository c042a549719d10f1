#ifndef WEFT_PASSES_PACK_OPERANDS_H_
#define WEFT_PASSES_PACK_OPERANDS_H_

#include "passes/pass.h"

namespace weft {

// Gives each Contract the operands that a register tile needs: on the left a strided load, and on
// the right zero-padded panels [batch, panel, inner, PanelWidth]. New Maps make them.
void PackOperands(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_PACK_OPERANDS_H_
