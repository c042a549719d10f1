#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/session.h"
#include "compiler/signature_of.h"
#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/compile_progress.h"
#include "tools/info.h"
#include "tools/model_runners.h"
#include "tools/run_command.h"

namespace {

std::string DescribeModel(weft::Module module) {
  std::string text;
  std::map<std::string, int> uses;
  for (weft::Function& function : module.functions) {
    text += weft::tools::FormatSignature(weft::SignatureOf(function));
    weft::ForEachRegion(function.body, [&](const weft::Region& region) {
      for (const weft::Node& node : region.nodes) {
        if (node.kind == weft::Node::Kind::kOperator) ++uses[node.name];
      }
    });
  }
  text += "operators\n";
  for (const auto& [name, count] : uses) absl::StrAppend(&text, "  ", name, ": ", count, "\n");
  return text;
}

}  // namespace

int main(int argc, char** argv) {
  namespace tools = weft::tools;
  tools::CommandLine command_line(
      "weft-run",
      "Runs a .weftx executable, or compiles a .onnx, .onnxtxt, .mlir or .weft model and runs it.",
      {"weft-run testdata/examples/rms_norm.onnxtxt --input=3x4xf32=2 --input=3x4xf32=1",
       "weft-run model.onnx --info", "weft-run model.onnx --input=@feed.npz --output=@results.npz",
       "weft-run model.onnx --input=@x.npy --expected_output=@y.npy --atol=1e-4",
       "weft-run model.weftx --input=1x3x224x224xf32=random --threads=2 --benchmark --profile"});
  tools::RunCommand run(command_line);
  std::string weights_from;
  command_line.Section("Weights that are inputs");
  command_line.Option("--weights-from", "MODEL", "Take those that no --input gives from this model",
                      tools::Store(weights_from));
  tools::CompileFlags flags;
  flags.AddModelFlags(command_line);
  flags.AddCompilerFlags(command_line);
  const auto load = [&] {
    if (run.model().ends_with(".weftx")) {
      flags.RequireUnused(run.model());
      return run.LoadCompiled();
    }
    weft::CompileOptions options = tools::WithProgress(flags.compile(), run.model());
    if (run.wants_cuda()) options.target = "cuda";
    return tools::CompileModel(run.model(), flags.model(), options, run.flags());
  };
  return command_line.Run(argc, argv, [&] {
    if (run.wants_info()) {
      if (run.model().ends_with(".weftx")) return run.DescribeCompiled();
      tools::PrintText(DescribeModel(weft::OrFail(weft::LoadModel(run.model(), flags.model()))));
      return tools::ExitStatus::kSuccess;
    }
    return run.Run(weights_from.empty() ? load() : tools::WithWeights(load(), weights_from));
  });
}
