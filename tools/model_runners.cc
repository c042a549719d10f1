#include "tools/model_runners.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/status.h"
#include "compiler/signature_of.h"
#include "compiler/specialize.h"
#include "ir/interpreter/interpreter.h"
#include "ops/standard.h"
#include "tools/values/spec.h"

namespace weft::tools {
namespace {

const Function& FindFunction(const Module& module, const std::string& name) {
  if (name.empty() && module.functions.size() == 1) return module.functions[0];
  const auto function = std::ranges::find(module.functions, name, &Function::name);
  if (function == module.functions.end()) Fail("--function must name one of the model's functions");
  return *function;
}

Runner CompileAsGiven(const std::string& path, const ImportOptions& model,
                      const CompileOptions& compile, const CallFlags& flags) {
  const std::shared_ptr<Session> session =
      OrFail(Session::Open(path, {model, compile, flags.load}));
  const vm::Signature* signature = OrFail(vm::FindSignature(session->executable(), flags.function));
  return {*signature,
          [=](const Feed& feed, std::vector<vm::LaunchRecord>* profile) {
            return OrFail(session->Run(feed, flags.ForCall(profile)));
          },
          session->executable().target() == "cpu", std::bind_front(&Session::Call, session)};
}

Runner InterpretAsGiven(const std::string& path, const ImportOptions& model,
                        const CallFlags& flags) {
  const auto module = std::make_shared<Module>(OrFail(LoadModel(path, model)));
  const vm::Signature signature = SignatureOf(FindFunction(*module, flags.function));
  return {signature, [=](const Feed& feed, std::vector<vm::LaunchRecord>*) {
            ImportOptions options = model;
            for (const std::string& name : signature.default_names) {
              if (feed.contains(name)) options.overridden_defaults.insert(name);
            }
            const bool overrides = options.overridden_defaults != model.overridden_defaults;
            auto results = InterpretModule(overrides ? OrFail(LoadModel(path, options)) : *module,
                                           feed, flags, options.assume_shapes);
            if (absl::IsFailedPrecondition(results.status()) && options.assume_shapes) {
              options.assume_shapes = false;
              results = InterpretModule(OrFail(LoadModel(path, options)), feed, flags, false);
            }
            return OrFail(std::move(results));
          }};
}

// Fills in what the model leaves to its caller: the types of open inputs, and weights.
Runner Complete(const std::string& path, const ImportOptions& model, const CallFlags& flags,
                const std::function<Runner(const ImportOptions&)>& open) {
  Runner runner;
  // Looking for open inputs first would read every model twice.
  try {
    runner = open(model);
  } catch (const Error&) {
    const auto source = [&](const ImportOptions& how) { return OrFail(LoadModel(path, how)); };
    const auto signature = FindOpenSignature(source, model, flags.function);
    if (!signature || flags.inputs.empty()) throw;
    runner = open(Specialize(model, *signature, ReadInputs(flags.inputs, *signature)));
  }
  return model.weights_as_inputs ? WithWeights(runner, path) : runner;
}

}  // namespace

Runner WithWeights(Runner runner, const std::string& path) {
  Feed weights;
  for (const auto& [name, weight] : OrFail(ReadWeights(path))) {
    if (std::ranges::count(runner.signature.inputs, name, &vm::Port::name) > 0) {
      weights[name] = weight;
    }
  }
  runner.call = [weights, call = runner.call](Feed feed, std::vector<vm::LaunchRecord>* profile) {
    feed.insert(weights.begin(), weights.end());
    return call(feed, profile);
  };
  runner.call_in_order = [defaults = OrFail(vm::PlaceInputs(runner.signature, weights)),
                          call = runner.call_in_order](auto given, const vm::CallOptions& options) {
    std::vector<HostValue> inputs = defaults;
    for (size_t i = 0; i < given.size(); ++i) {
      if (!std::holds_alternative<None>(given[i])) inputs[i] = given[i];
    }
    return call(inputs, options);
  };
  return runner;
}

Runner CompileModel(const std::string& path, const ImportOptions& model,
                    const CompileOptions& compile, const CallFlags& flags) {
  return Complete(path, model, flags, [&](const ImportOptions& how) {
    return CompileAsGiven(path, how, compile, flags);
  });
}

Runner InterpretModel(const std::string& path, const ImportOptions& model, const CallFlags& flags) {
  return Complete(path, model, flags,
                  [&](const ImportOptions& how) { return InterpretAsGiven(path, how, flags); });
}

absl::StatusOr<std::vector<HostValue>> InterpretModule(const Module& module, const Feed& feed,
                                                       const CallFlags& flags, bool assume_shapes) {
  const Function& function = FindFunction(module, flags.function);
  return Interpret(function, OrFail(vm::OrderInputs(SignatureOf(function), feed)),
                   StandardOperators(), {flags.load.seed, assume_shapes, flags.ForCall().stop});
}

}  // namespace weft::tools
