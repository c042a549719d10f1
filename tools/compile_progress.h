#ifndef WEFT_TOOLS_COMPILE_PROGRESS_H_
#define WEFT_TOOLS_COMPILE_PROGRESS_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/compiler.h"
#include "tools/progress.h"

namespace weft::tools {

// Makes the progress line follow the compilation of `subject`, which is about to begin.
inline CompileOptions WithProgress(CompileOptions options, const std::string& subject) {
  ShowProgress("Compiling " + subject);
  options.after_pass = [subject, observe = options.after_pass, passes = 0](
                           const std::string& pass, const Module& module, double seconds) mutable {
    EraseProgress();
    if (observe) observe(pass, module, seconds);
    if (pass != kEmitStep) {
      ShowProgress(absl::StrCat("Compiling ", subject, ": pass ", ++passes, " done, ", pass));
    }
  };
  return options;
}

}  // namespace weft::tools

#endif  // WEFT_TOOLS_COMPILE_PROGRESS_H_
