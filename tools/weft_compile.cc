#include <string>
#include <utility>

#include "base/status.h"
#include "compiler/compile_to_parts.h"
#include "compiler/session.h"
#include "tools/command_line.h"
#include "tools/compile_flags.h"
#include "vm/format.h"

int main(int argc, char** argv) {
  namespace tools = weft::tools;
  tools::CommandLine command_line(
      "weft-compile", "Compiles a model into a .weftx executable.",
      {"weft-compile model.onnx -o model.weftx",
       "weft-compile model.onnx -o model.weftx --dim=batch=1 --cpu=x86-64-v3 --dump-to=levels"});
  std::string model;
  std::string output;
  command_line.Option("MODEL", "", "A .onnx, .onnxtxt or .weft file", tools::StoreOnce(model));
  command_line.Option("-o,--output", "FILE", "The executable to write", tools::Store(output));
  tools::CompileFlags flags;
  flags.AddModelFlags(command_line);
  flags.AddCompilerFlags(command_line);
  return command_line.Run(argc, argv, [&] {
    tools::Require(model, "MODEL");
    tools::Require(output, "-o FILE");
    const weft::CompileOptions options = flags.compile();
    weft::Module module = weft::OrFail(weft::LoadModel(model, flags.model()));
    const weft::vm::Parts parts = weft::OrFail(weft::CompileToParts(std::move(module), options));
    if (output == "-") {
      tools::PrintText(weft::vm::WriteImage(parts));
    } else {
      weft::vm::WriteImageFile(output, parts);
    }
    return tools::ExitStatus::kSuccess;
  });
}
