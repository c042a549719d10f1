#ifndef WEFT_PASSES_ATTACH_EPILOGUES_H_
#define WEFT_PASSES_ATTACH_EPILOGUES_H_

#include "passes/pass.h"

namespace weft {

// Makes a Map the epilogue of a Reduce or Contract whose result it alone reads, through any
// bijection of indices.
void AttachEpilogues(Function& function, const PassContext& context);

}  // namespace weft

#endif  // WEFT_PASSES_ATTACH_EPILOGUES_H_
