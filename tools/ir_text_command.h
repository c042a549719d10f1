#ifndef WEFT_TOOLS_IR_TEXT_COMMAND_H_
#define WEFT_TOOLS_IR_TEXT_COMMAND_H_

#include <string>

#include "base/status.h"
#include "compiler/session.h"
#include "ir/text/printer.h"
#include "tools/command_line.h"

namespace weft::tools {

// What weft-import and weft-opt have in common: a model in, IR text out.
class IrTextCommand {
 public:
  explicit IrTextCommand(CommandLine& command_line) {
    command_line.Option("MODEL", "", "A .onnx, .onnxtxt, .mlir or .weft file", StoreOnce(model_));
    command_line.Option("-o,--output", "FILE", "Default: standard output", Store(output_));
    command_line.Switch("--elide-constants", "Leave out large constants; the text will not parse",
                        [this] { print_.elide_constants = true; });
  }

  Module Load(const ImportOptions& options) const {
    Require(model_, "MODEL");
    return OrFail(LoadModel(model_, options));
  }

  void Write(const Module& module) const { WriteOrPrint(output_, Print(module, print_)); }

 private:
  std::string model_;
  std::string output_ = "-";
  PrintOptions print_;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_IR_TEXT_COMMAND_H_
