#include "tools/series.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/error.h"
#include "base/status.h"
#include "tools/values/spec.h"

namespace weft::tools {

void Series::AddTo(CommandLine& command_line) {
  command_line.Section("Keeping state");
  command_line.Option("--state", "OUTPUT=INPUT",
                      "Make an output the next call's input. Each name may have one *",
                      [this](const std::string& text) {
                        const size_t equals = text.find('=');
                        if (equals == text.npos) Fail("'", text, "' is not OUTPUT=INPUT");
                        bindings_.push_back({text.substr(0, equals), text.substr(equals + 1)});
                      });
  command_line.Option("--then", "SPEC",
                      "Make one more call, with this input or those of @all.npz changed. Only the "
                      "last call is printed, compared and measured",
                      Append(later_inputs_));
}

std::unique_ptr<vm::State> Series::RunAllButLast(const Runner& runner, const CallFlags& flags,
                                                 Feed& feed) const {
  const vm::Signature& signature = runner.signature;
  auto state = OrFail(vm::State::Create(signature, runner.call_in_order, bindings_));
  for (size_t call = 0; call < later_inputs_.size(); ++call) {
    WithContext(absl::StrCat("call ", call + 1), [&] {
      OrFail(state->Call(OrFail(vm::PlaceInputs(signature, feed)), flags.ForCall()));
    });
    for (int i = 0; i < std::ssize(signature.inputs); ++i) {
      if (state->BindsInput(i)) feed.erase(signature.inputs[i].name);
    }
    const RandomOptions random = {.seed = flags.load.seed.value_or(0) + call + 1};
    for (auto& [name, value] : ReadInputs({later_inputs_[call]}, signature, random)) {
      feed[name] = std::move(value);
    }
  }
  return state;
}

std::vector<HostValue> Series::Run(const Runner& runner, const CallFlags& flags, Feed feed) const {
  const std::unique_ptr<vm::State> state = RunAllButLast(runner, flags, feed);
  std::vector<HostValue> results =
      OrFail(state->Call(OrFail(vm::PlaceInputs(runner.signature, feed)), flags.ForCall()));
  for (int i = 0; i < std::ssize(results); ++i) {
    if (state->BindsOutput(i)) results[i] = OrFail(state->Read(i));
  }
  return results;
}

Runner Series::BeforeLastCall(const Runner& runner, const CallFlags& flags, Feed& feed) const {
  const std::shared_ptr<vm::State> state = RunAllButLast(runner, flags, feed);
  Runner last = runner;
  last.call = [state, flags, signature = runner.signature](const Feed& inputs, auto* profile) {
    // A call whose results are refused leaves the state as it was.
    const absl::Status refusal = absl::AbortedError("");
    const auto results = state->Call(OrFail(vm::PlaceInputs(signature, inputs)),
                                     flags.ForCall(profile), [&](const auto&) { return refusal; });
    if (results.status() != refusal) OrFail(results.status());
    return std::vector<HostValue>();
  };
  return last;
}

}  // namespace weft::tools
