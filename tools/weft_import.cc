#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/ir_text_command.h"

int main(int argc, char** argv) {
  namespace tools = weft::tools;
  tools::CommandLine command_line("weft-import", "Translates a model into Weft's IR text.",
                                  {"weft-import model.onnx -o model.weft",
                                   "weft-import model.onnx --dim=batch=1 --elide-constants"});
  tools::IrTextCommand text(command_line);
  tools::CompileFlags flags;
  flags.AddModelFlags(command_line);
  return command_line.Run(argc, argv, [&] {
    text.Write(text.Load(flags.model()));
    return tools::ExitStatus::kSuccess;
  });
}
