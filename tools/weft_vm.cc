#include "tools/command_line.h"
#include "tools/run_command.h"

int main(int argc, char** argv) {
  weft::tools::CommandLine command_line(
      "weft-vm", "Runs a .weftx executable, without the compiler.",
      {"weft-vm model.weftx --info", "weft-vm model.weftx --input=@feed.npz --output=@results.npz",
       "weft-vm model.weftx --input=1x3x224x224xf32=random --threads=2 --benchmark"});
  weft::tools::RunCommand run(command_line);
  return command_line.Run(argc, argv, [&] {
    return run.wants_info() ? run.DescribeCompiled() : run.Run(run.LoadCompiled());
  });
}
