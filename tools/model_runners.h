#ifndef WEFT_TOOLS_MODEL_RUNNERS_H_
#define WEFT_TOOLS_MODEL_RUNNERS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/session.h"
#include "tools/runner.h"

// Runners for a model file. Both read it again for a call that overrides a default or breaks an
// assumption about shapes.

namespace weft::tools {

Runner CompileModel(const std::string& path, const ImportOptions& model,
                    const CompileOptions& compile, const CallFlags& flags);

Runner InterpretModel(const std::string& path, const ImportOptions& model, const CallFlags& flags);

// Fills the inputs that a call leaves out with the weights of the model at `path`.
Runner WithWeights(Runner runner, const std::string& path);

// Calls `module` as it stands, such as between two passes.
absl::StatusOr<std::vector<HostValue>> InterpretModule(const Module& module, const Feed& feed,
                                                       const CallFlags& flags, bool assume_shapes);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_MODEL_RUNNERS_H_
