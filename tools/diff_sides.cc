#include "tools/diff_sides.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/file.h"
#include "importer/model_slicer.h"
#include "nlohmann/json.hpp"
#include "tools/model_runners.h"
#include "tools/processes.h"
#include "tools/values/npz.h"

namespace weft::tools {
namespace {

constexpr std::string_view kSides[] = {
    kCompiledSide, kInterpreterSide, "O0", "O1", "O2", "O3", "cpu", "cuda", "cuda-sim",
    "onnxruntime", "onnx-reference",
};

// Answers each request with an error message, or an empty line. Names are not keys of the archives,
// which would not take them all.
constexpr char kScript[] = R"(
import json, os, sys
import numpy as np

def run(side, model, inputs, outputs, *names):
    if side == "onnxruntime":
        import onnxruntime
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    else:
        import onnx.reference
        session = onnx.reference.ReferenceEvaluator(model)
    arrays = [a.astype(object) if a.dtype.kind in "SU" else a for a in np.load(inputs).values()]
    results = session.run(None, dict(zip(names, arrays)))
    if any(result is None or isinstance(result, list) for result in results):
        raise TypeError("only tensors can be compared with " + side)
    np.savez(outputs, *[a.astype(str) if a.dtype == object else a for a in map(np.asarray, results)])

answers = open(os.dup(1), "w", errors="replace")
os.dup2(2, 1)
for request in sys.stdin.buffer:
    try:
        run(*json.loads(request))
        print(file=answers, flush=True)
    except Exception as error:
        print(type(error).__name__ + ":", *str(error).split(), file=answers, flush=True)
)";

std::vector<HostValue> CallPython(Coprocess& python, const std::string& side,
                                  const std::string& path, const Feed& feed,
                                  const vm::Signature& signature) {
  if (path.ends_with(".weft")) Fail(side, " needs an ONNX model");
  const TemporaryFolder folder;
  const std::string model = path.ends_with(".onnx") ? path : folder / "model.onnx";
  nlohmann::json request = {side, model, folder / "in.npz", folder / "out.npz"};
  std::vector<std::string> taken;
  if (model != path) {
    const ModelSlicer slicer(path);
    const ModelSlicer::Slice slice = slicer.Cut(slicer.outputs());
    WriteFile(model, slice.bytes);
    taken = slice.inputs;
  }
  std::vector<NamedValue> inputs;
  for (const auto& [name, value] : feed) {
    if (model != path && std::ranges::count(taken, name) == 0) continue;
    request.push_back(name);
    inputs.push_back({absl::StrCat("arr_", inputs.size()), value});
  }
  WriteFile(folder / "in.npz", SerializeNpz(inputs));
  const std::string error =
      python.Ask(request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  if (!error.empty()) Fail(error);
  std::vector<HostValue> results;
  for (const NamedValue& entry : ParseNpz(ReadFile(folder / "out.npz"))) {
    results.push_back(entry.value);
  }
  if (results.size() != signature.outputs.size()) Fail("it gave ", results.size(), " outputs");
  return results;
}

}  // namespace

void Sides::Require(const std::string& side) {
  if (std::ranges::count(kSides, side) == 0) {
    Fail("'", side, "' is not one of ", absl::StrJoin(kSides, ", "));
  }
}

std::optional<CompileOptions> Sides::OptionsOf(const std::string& side) const {
  if (side == kCompiledSide) return compiled;
  if (side.starts_with('O')) return CompileOptions{.optimization_level = side[1] - '0'};
  if (side == "cpu" || side.starts_with("cuda")) return CompileOptions{.target = side};
  return std::nullopt;
}

Runner Sides::Open(const std::string& side, const std::string& path,
                   const ImportOptions& model) const {
  if (const auto options = OptionsOf(side)) return CompileModel(path, model, *options, call);
  Runner runner = InterpretModel(path, model, call);
  if (side == kInterpreterSide) return runner;
  if (running_python == nullptr) {
    running_python = std::make_shared<Coprocess>(std::vector<std::string>{python, "-c", kScript});
  }
  runner.call = [side, path, python = running_python, signature = runner.signature](
                    const Feed& feed, std::vector<vm::LaunchRecord>*) {
    return CallPython(*python, side, path, feed, signature);
  };
  return runner;
}

}  // namespace weft::tools
