#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/model_runners.h"
#include "tools/run_command.h"

int main(int argc, char** argv) {
  namespace tools = weft::tools;
  tools::CommandLine command_line(
      "weft-run",
      "Runs a .weftx executable, or compiles a .onnx, .onnxtxt or .weft model and runs it.",
      {"weft-run testdata/examples/rms_norm.onnxtxt --input=3x4xf32=2 --input=3x4xf32=1",
       "weft-run model.onnx --input=@feed.npz --output=@results.npz",
       "weft-run model.onnx --input=@x.npy --expected_output=@y.npy --atol=1e-4",
       "weft-run model.weftx --input=1x3x224x224xf32=random --threads=2 --benchmark --profile"});
  tools::RunCommand run(command_line);
  tools::CompileFlags flags;
  flags.AddModelFlags(command_line);
  flags.AddCompilerFlags(command_line);
  return command_line.Run(argc, argv, [&] {
    if (run.model().ends_with(".weftx")) {
      flags.RequireUnused(run.model());
      return run.Run(run.LoadCompiled());
    }
    weft::CompileOptions options = flags.compile();
    if (run.wants_cuda()) options.target = "cuda";
    return run.Run(tools::CompileModel(run.model(), flags.model(), options, run.flags()));
  });
}
