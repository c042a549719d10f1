#ifndef WEFT_TOOLS_DIFF_SIDES_H_
#define WEFT_TOOLS_DIFF_SIDES_H_

#include <memory>
#include <optional>
#include <string>

#include "compiler/compiler.h"
#include "importer/importer.h"
#include "tools/processes.h"
#include "tools/runner.h"

namespace weft::tools {

inline constexpr char kCompiledSide[] = "compiled";
inline constexpr char kInterpreterSide[] = "interpreter";

// The ways of running a model that weft-diff can compare.
struct Sides {
  // Fails unless `side` is one.
  static void Require(const std::string& side);

  // Nothing for a side that Weft does not compile.
  std::optional<CompileOptions> OptionsOf(const std::string& side) const;
  Runner Open(const std::string& side, const std::string& path, const ImportOptions& model) const;

  CompileOptions compiled;  // The other sides have the defaults.
  CallFlags call;
  std::string python = "python3";
  // Serves all models, since importing a runtime takes longer than running most of them.
  mutable std::shared_ptr<Coprocess> running_python;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_DIFF_SIDES_H_
