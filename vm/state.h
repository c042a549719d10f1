#ifndef WEFT_VM_STATE_H_
#define WEFT_VM_STATE_H_

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "vm/carry.h"
#include "vm/executable.h"

namespace weft::vm {

// Each name may have one `*`, which stands for the same text in both.
struct Binding {
  std::string output;
  std::string input;
};

// A series of calls on one function, in which some outputs of each are inputs of the next. Those
// stay on the device, and each that is a Growth is appended to in place. A method that finds
// another at work on the same state fails.
class State {
 public:
  // Executable::Call, or what stands for it.
  using Callee = std::function<absl::StatusOr<std::vector<HostValue>>(std::span<const HostValue>,
                                                                      const CallOptions&)>;
  using Acceptor = std::function<absl::Status(const std::vector<HostValue>& results)>;

  static absl::StatusOr<std::unique_ptr<State>> Create(Signature signature, Callee callee,
                                                       std::span<const Binding> bindings);

  bool BindsInput(int input) const;
  bool BindsOutput(int output) const;

  // Takes and gives values in the signature's order, with None for the bound ones. A bound input
  // that is given all the same is used in place of the state's, and is neither kept nor changed.
  // The state stays as it was if the call fails, or if `accept` then does.
  absl::StatusOr<std::vector<HostValue>> Call(std::vector<HostValue> inputs, CallOptions options,
                                              const Acceptor& accept = nullptr);

  // A copy, on the host, of what the last call gave for a bound output.
  absl::StatusOr<HostValue> Read(int output);

  // Forgets all calls.
  absl::Status Reset();

 private:
  State(Signature signature, Callee callee, std::vector<Carry> bound);

  const Signature signature_;
  const Callee callee_;
  const std::vector<Carry> bound_;  // As they are for values that the caller gives.
  // What the last call left for each of those. There are no values before the first.
  std::vector<Carry> carries_;
  std::vector<HostValue> values_;
  std::atomic<bool> is_busy_ = false;
};

}  // namespace weft::vm

#endif  // WEFT_VM_STATE_H_
