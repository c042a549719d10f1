#ifndef WEFT_COMPILER_COMPILER_H_
#define WEFT_COMPILER_COMPILER_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/graph.h"
#include "ir/registry.h"
#include "ir/target.h"

namespace weft {

// What CompileOptions::after_pass is told last, once code is generated.
inline constexpr char kEmitStep[] = "emit";

struct CompileOptions {
  std::string target = "cpu";
  std::string cpu;  // An LLVM processor name. By default, this machine's.
  std::string gpu;
  int optimization_level = 3;
  bool assume_shapes = true;
  bool exact_math = false;             // Turns off rewrites that trade rounding error for speed.
  bool demote_i64 = false;             // Stores in 32 bits the integers that are proved to fit.
  const Registry* registry = nullptr;  // By default, the standard operators.

  // Optional observers.
  std::function<void(const std::string& pass, const Module& after, double seconds)> after_pass;
  DumpSink dump;
};

// The contents of a .weftx file.
absl::StatusOr<std::string> Compile(Module module, const CompileOptions& options = {});

// Runs the named passes, verifying after each.
absl::Status RunPasses(Module& module, const std::vector<std::string>& names,
                       const CompileOptions& options = {});
std::vector<std::string> PassNames();

}  // namespace weft

#endif  // WEFT_COMPILER_COMPILER_H_
