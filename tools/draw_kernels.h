#ifndef WEFT_TOOLS_DRAW_KERNELS_H_
#define WEFT_TOOLS_DRAW_KERNELS_H_

#include <string>

#include "ir/graph.h"

namespace weft::tools {

// A graph in Graphviz's language, with a box for each kernel that lists its primitives and the
// nodes of the model that were fused into it.
std::string DrawKernels(const Module& module);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_DRAW_KERNELS_H_
