#include "compiler/compiler.h"

#include <chrono>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/status.h"
#include "codegen_cpu/cpu_target.h"
#include "codegen_cuda/cuda_target.h"
#include "compiler/compile_to_parts.h"
#include "compiler/emit.h"
#include "ir/verifier/verifier.h"
#include "ops/standard.h"
#include "passes/named_passes.h"
#include "vm/load_parts.h"

namespace weft {
namespace {

struct Step {
  int lowest_level;
  const char* pass;
  bool CompileOptions::* only_if = nullptr;
};

// clang-format off
constexpr Step kPipeline[] = {
    {0, "spread_sorts"},
    {0, "legalize"},
    {1, "use_integer_products"},
    {2, "narrow_products"},
    {1, "eliminate_common_subexpressions"},
    {0, "eliminate_dead_code"},
    {1, "fold_constants"},
    {0, "split_appends"},
    {1, "inline_maps"},
    {2, "narrow_broadcasts"},
    {1, "hoist_weights"},
    {0, "demote_i64", &CompileOptions::demote_i64},
    {2, "attach_epilogues"},
    {2, "choose_layouts"},
    {2, "transpose_gathers"},
    {2, "merge_products"},
    {3, "stream_softmax"},
    {2, "split_reductions"},
    {3, "use_winograd"},
    {1, "pack_operands"},
    {1, "keep_weights_narrow"},
    {1, "eliminate_dead_code"},
    {1, "hoist_weights"},
    {1, "tie_weights"},
    {1, "pack_tables"},
    {3, "fuse_tiles"},
};
// clang-format on

std::unique_ptr<Target> MakeTarget(const CompileOptions& options) {
  if (options.target == "cpu") return MakeCpuTarget(options.cpu);
  if (options.target == "cuda" || options.target == "cuda-sim") {
    return MakeCudaTarget(options.gpu, options.target == "cuda-sim");
  }
  Unsupported("unknown target '", options.target, "'");
}

// Weights are prepared on this machine, whichever one the executable is for.
std::vector<Tensor> EvaluateOnHost(Function function, std::vector<Tensor> arguments) {
  const std::unique_ptr<Target> host = MakeCpuTarget();
  const auto executable = OrFail(
      vm::LoadParts(EmitExecutable({.functions = {std::move(function)}}, *host, *host, "cpu")));
  const std::vector<HostValue> inputs(arguments.begin(), arguments.end());
  std::vector<Tensor> results;
  for (HostValue& result : OrFail(executable->Call(inputs)))
    results.push_back(std::get<Tensor>(std::move(result)));
  return results;
}

template <typename Work>
void Observe(const std::string& name, const Module& module, const CompileOptions& options,
             Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (options.after_pass) options.after_pass(name, module, elapsed.count());
}

void RunPass(Module& module, const std::string& name, const Target& target,
             const CompileOptions& options) {
  const Pass pass = FindPass(name);
  const PassContext context{
      .registry = options.registry != nullptr ? *options.registry : StandardOperators(),
      .costs = target.costs(),
      .assume_shapes = options.assume_shapes,
      .exact_math = options.exact_math,
      .evaluate = EvaluateOnHost};
  Observe(name, module, options, [&] {
    for (Function& function : module.functions) WithContext(name, [&] { pass(function, context); });
  });
}

}  // namespace

absl::StatusOr<vm::Parts> CompileToParts(Module module, const CompileOptions& options) {
  return Catch([&] {
    if (options.optimization_level < 0 || options.optimization_level > 3) {
      Fail("there is no optimization level ", options.optimization_level);
    }
    const std::unique_ptr<Target> target = MakeTarget(options);
    OrFail(Verify(module));
    for (const auto& [lowest_level, pass, only_if] : kPipeline) {
      if (only_if != nullptr && !(options.*only_if)) continue;
      if (options.optimization_level >= lowest_level) RunPass(module, pass, *target, options);
    }
    WithContext("after optimization", [&] { OrFail(Verify(module)); });
    const std::unique_ptr<Target> host =
        options.target == "cpu" ? nullptr : MakeCpuTarget(options.cpu);
    vm::Parts parts;
    Observe(kEmitStep, module, options, [&] {
      parts = EmitExecutable(module, *target, host ? *host : *target, options.target, options.dump);
    });
    return parts;
  });
}

absl::StatusOr<std::string> Compile(Module module, const CompileOptions& options) {
  const absl::StatusOr<vm::Parts> parts = CompileToParts(std::move(module), options);
  return Catch([&] { return vm::WriteImage(OrFail(parts)); });
}

absl::Status RunPasses(Module& module, const std::vector<std::string>& names,
                       const CompileOptions& options) {
  return Catch([&] {
    const std::unique_ptr<Target> target = MakeTarget(options);
    OrFail(Verify(module));
    for (const std::string& name : names) {
      RunPass(module, name, *target, options);
      WithContext(absl::StrCat("after ", name), [&] { OrFail(Verify(module)); });
    }
  });
}

std::vector<std::string> PassNames() {
  std::vector<std::string> names;
  for (const NamedPass& pass : NamedPasses()) names.emplace_back(pass.name);
  return names;
}

}  // namespace weft
