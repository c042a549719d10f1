#ifndef WEFT_COMPILER_COMPILE_TO_PARTS_H_
#define WEFT_COMPILER_COMPILE_TO_PARTS_H_

#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "ir/graph.h"
#include "vm/format.h"

namespace weft {

// As Compile, but copies no weight. Give the result to vm::WriteImageFile or vm::LoadParts.
absl::StatusOr<vm::Parts> CompileToParts(Module module, const CompileOptions& options = {});

}  // namespace weft

#endif  // WEFT_COMPILER_COMPILE_TO_PARTS_H_
