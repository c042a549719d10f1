#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/compiler.h"
#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/ir_text_command.h"

int main(int argc, char** argv) {
  namespace tools = weft::tools;
  tools::CommandLine command_line(
      "weft-opt", "Runs the named passes, verifying after each, and prints the IR.",
      {"weft-opt model.weft --passes=legalize,inline_maps", "weft-opt --list-passes"});
  tools::IrTextCommand text(command_line);
  std::vector<std::string> passes;
  bool list_passes = false;
  command_line.Option("--passes", "A,B,C", "The passes to run, in order",
                      tools::AppendCommaSeparated(passes));
  command_line.Switch("--list-passes", "Print the names of the passes",
                      [&] { list_passes = true; });
  tools::CompileFlags flags;
  flags.AddModelFlags(command_line);
  flags.AddCompilerFlags(command_line);
  return command_line.Run(argc, argv, [&] {
    if (list_passes) {
      tools::PrintText(absl::StrJoin(weft::PassNames(), "\n") + "\n");
    } else {
      weft::Module module = text.Load(flags.model());
      weft::OrFail(weft::RunPasses(module, passes, flags.compile()));
      text.Write(module);
    }
    return tools::ExitStatus::kSuccess;
  });
}
