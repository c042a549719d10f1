#ifndef WEFT_TOOLS_RUNNER_H_
#define WEFT_TOOLS_RUNNER_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/command_line.h"
#include "tools/values/compare.h"
#include "tools/values/named_value.h"
#include "vm/executable.h"
#include "vm/state.h"

namespace weft::tools {

// One function of a model, however it is evaluated. `call` throws Error.
struct Runner {
  vm::Signature signature;
  std::function<std::vector<HostValue>(const Feed&, std::vector<vm::LaunchRecord>* profile)> call;
  bool is_on_cpu = true;
  vm::State::Callee call_in_order;  // Only for compiled code.
};

// The flags of every tool that calls a model.
struct CallFlags {
  void AddTo(CommandLine& command_line);
  // For a call that starts now.
  vm::CallOptions ForCall(std::vector<vm::LaunchRecord>* profile = nullptr) const;

  std::vector<std::string> inputs;
  std::vector<std::string> expected_outputs;
  Tolerance tolerance;
  std::string function;
  vm::LoadOptions load;
  std::optional<double> timeout_seconds;
};

// A line for each result that differs from the value expected of it.
std::vector<std::string> FindDifferences(const vm::Signature& signature,
                                         const std::vector<HostValue>& results,
                                         const PortValues& expected, const Tolerance& tolerance);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_RUNNER_H_
