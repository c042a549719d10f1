#include "tools/command_line.h"
#include "tools/diff_command.h"

int main(int argc, char** argv) {
  weft::tools::CommandLine command_line(
      "weft-diff", "Runs models two ways, or against stored outputs, and explains any difference.",
      {"weft-diff model.onnx", "weft-diff model.onnx --input=@feed.npz --against=O0",
       "weft-diff testdata/cases -O0 --quiet"});
  weft::tools::DiffCommand diff(command_line);
  return command_line.Run(argc, argv, [&] { return diff.Run(); });
}
