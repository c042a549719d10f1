#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/error.h"
#include "base/status.h"
#include "compiler/compile_to_parts.h"
#include "compiler/session.h"
#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "tools/compile_progress.h"
#include "tools/draw_kernels.h"
#include "tools/values/npz.h"
#include "vm/format.h"

namespace {

std::string WeightsAsNpz(const std::string& model) {
  std::vector<weft::tools::NamedValue> weights;
  for (const auto& [name, weight] : weft::OrFail(weft::ReadWeights(model))) {
    weights.push_back({name, weight});
  }
  return weft::tools::SerializeNpz(weights);
}

}  // namespace

int main(int argc, char** argv) {
  namespace tools = weft::tools;
  tools::CommandLine command_line(
      "weft-compile", "Compiles a model into a .weftx executable.",
      {"weft-compile model.onnx -o model.weftx",
       "weft-compile model.onnx -o model.weftx --cpu=x86-64-v2,x86-64-v3,x86-64-v4",
       "weft-compile model.onnx -o model.weftx --dim=batch=1 --cpu=x86-64-v3 --dump-to=levels"});
  std::string model;
  std::string output;
  command_line.Option("MODEL", "", "A .onnx, .onnxtxt, .mlir or .weft file",
                      tools::StoreOnce(model));
  command_line.Option("-o,--output", "FILE", "The executable to write", tools::Store(output));
  std::string graph;
  std::string weights_to;
  command_line.Option("--graph", "FILE", "Draw the kernels and their nodes, in Graphviz's language",
                      tools::Store(graph));
  command_line.Option("--weights-to", "FILE", "With --weights=inputs, write them as a .npz",
                      tools::Store(weights_to));
  tools::CompileFlags flags;
  flags.AddModelFlags(command_line);
  flags.AddCompilerFlags(command_line);
  return command_line.Run(argc, argv, [&] {
    tools::Require(model, "MODEL");
    tools::Require(output, "-o FILE");
    if (!weights_to.empty() && !flags.model().weights_as_inputs) {
      weft::Fail("--weights-to needs --weights=inputs");
    }
    weft::CompileOptions options = flags.compile();
    std::string drawing;
    if (!graph.empty()) {
      options.after_pass = [&, observe = options.after_pass](
                               const std::string& pass, const weft::Module& after, double seconds) {
        if (observe) observe(pass, after, seconds);
        if (pass == weft::kEmitStep) drawing = tools::DrawKernels(after);
      };
    }
    const std::vector<std::string> cpus = absl::StrSplit(options.cpu, ',');
    if (cpus.size() > 1 && (options.target != "cpu" || options.dump || !graph.empty())) {
      weft::Fail(
          "several names in --cpu go only with --target=cpu, and not with a dump or a drawing");
    }
    if (cpus.size() > 1 && std::ranges::count(cpus, "") > 0) weft::Fail("--cpu has an empty name");
    std::vector<weft::vm::Parts> variants;
    for (const std::string& cpu : cpus) {
      options.cpu = cpu;
      const weft::CompileOptions shown =
          tools::WithProgress(options, cpu.empty() ? model : model + " for " + cpu);
      weft::Module module = weft::OrFail(weft::LoadModel(model, flags.model()));
      variants.push_back(weft::OrFail(weft::CompileToParts(std::move(module), shown)));
    }
    if (!weights_to.empty()) tools::WriteOrPrint(weights_to, WeightsAsNpz(model));
    if (!graph.empty()) tools::WriteOrPrint(graph, drawing);
    if (output == "-") {
      tools::PrintText(weft::vm::WriteVariants(variants));
    } else {
      weft::vm::WriteVariantsFile(output, variants);
    }
    return tools::ExitStatus::kSuccess;
  });
}
