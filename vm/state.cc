#include "vm/state.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "base/status.h"

namespace weft::vm {
namespace {

// What the `*` in `pattern` stands for, if `name` matches.
std::optional<std::string_view> Match(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == pattern.npos) return pattern == name ? std::optional("") : std::nullopt;
  const bool matches = absl::ConsumePrefix(&name, pattern.substr(0, star)) &&
                       absl::ConsumeSuffix(&name, pattern.substr(star + 1));
  return matches ? std::optional(name) : std::nullopt;
}

bool MayFeed(const Port& output, const Port& input) {
  const auto may_be_equal = [](const Port::Dimension& a, const Port::Dimension& b) {
    return a.size < 0 || b.size < 0 || a.size == b.size;
  };
  return output.dtype == input.dtype && output.is_sequence == input.is_sequence &&
         (!output.shape || !input.shape ||
          std::ranges::equal(*output.shape, *input.shape, may_be_equal));
}

void Bind(const Signature& signature, int output, const std::string& input_name,
          std::vector<Carry>& carries) {
  const Port& from = signature.outputs[output];
  const auto to = std::ranges::find(signature.inputs, input_name, &Port::name);
  if (std::ranges::count(signature.default_names, input_name) > 0) {
    Fail("cannot bind input '", input_name, "', whose default was compiled in as a constant");
  }
  if (to == signature.inputs.end()) {
    Fail("there is no input '", input_name, "' to bind output '", from.name, "' to");
  }
  if (!MayFeed(from, *to)) {
    Fail("cannot bind output '", from.name, "' of type ", from.TypeString(), " to input '",
         to->name, "' of type ", to->TypeString());
  }
  const auto input = static_cast<int>(to - signature.inputs.begin());
  for (const Carry& carry : carries) {
    if (carry.input == input) Fail("input '", to->name, "' is bound twice");
    if (carry.output == output) Fail("output '", from.name, "' is bound twice");
  }
  carries.push_back({input, output});
}

std::vector<Carry> Resolve(const Signature& signature, std::span<const Binding> bindings) {
  std::vector<Carry> carries;
  for (const auto& [output, input] : bindings) {
    const auto stars = std::ranges::count(output, '*');
    if (stars > 1 || stars != std::ranges::count(input, '*')) {
      Fail("'", output, "' and '", input, "' must have one * each, or none");
    }
    const size_t known = carries.size();
    for (int i = 0; i < std::ssize(signature.outputs); ++i) {
      const std::string& name = signature.outputs[i].name;
      const auto part = Match(output, name);
      const auto first = std::ranges::find(signature.outputs, name, &Port::name);
      if (!part || first != signature.outputs.begin() + i) continue;  // Names may repeat.
      Bind(signature, i, absl::StrReplaceAll(input, {{"*", *part}}), carries);
    }
    if (carries.size() == known) Fail("there is no output '", output, "' to bind");
  }
  return carries;
}

// The size of a dimension of this name in the inputs that are given, or else 0.
int64_t SizeNamed(const std::string& name, const Signature& signature,
                  std::span<const HostValue> inputs) {
  for (size_t i = 0; i < inputs.size() && !name.empty(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&inputs[i]);
    const auto& declared = signature.inputs[i].shape;
    if (tensor == nullptr || !declared || tensor->rank() != std::ssize(*declared)) continue;
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      if ((*declared)[axis].name == name) return tensor->shape()[axis];
    }
  }
  return 0;
}

// What a bound input holds before the first call: nothing, or zeros.
HostValue InitialValue(const Signature& signature, int input, std::span<const HostValue> given) {
  const Port& port = signature.inputs[input];
  if (port.is_optional) return None{};
  if (port.is_sequence) return Sequence{};
  std::vector<int64_t> shape;
  for (const auto& [size, name] : port.shape.value_or(std::vector<Port::Dimension>())) {
    shape.push_back(size >= 0 ? size : SizeNamed(name, signature, given));
  }
  const auto growth = std::ranges::find(signature.growths, input, &Growth::input);
  if (growth != signature.growths.end()) shape[growth->axis] = 0;
  return Tensor::Zeros(port.dtype, std::move(shape));
}

auto Claim(std::atomic<bool>& is_busy) {
  if (is_busy.exchange(true)) Fail("another call is using this state");
  return absl::Cleanup([&is_busy] { is_busy = false; });
}

}  // namespace

absl::StatusOr<std::unique_ptr<State>> State::Create(Signature signature, Callee callee,
                                                     std::span<const Binding> bindings) {
  return Catch([&] {
    std::vector<Carry> carries = Resolve(signature, bindings);
    return std::unique_ptr<State>(
        new State(std::move(signature), std::move(callee), std::move(carries)));
  });
}

State::State(Signature signature, Callee callee, std::vector<Carry> bound)
    : signature_(std::move(signature)), callee_(std::move(callee)), bound_(std::move(bound)) {}

bool State::BindsInput(int input) const {
  return std::ranges::count(bound_, input, &Carry::input) > 0;
}

bool State::BindsOutput(int output) const {
  return std::ranges::count(bound_, output, &Carry::output) > 0;
}

absl::StatusOr<std::vector<HostValue>> State::Call(std::vector<HostValue> inputs,
                                                   CallOptions options, const Acceptor& accept) {
  absl::Status refusal;
  auto results = Catch([&] {
    const auto claim = Claim(is_busy_);
    if (inputs.size() != signature_.inputs.size()) {
      Fail("got ", inputs.size(), " inputs, but the model takes ", signature_.inputs.size());
    }
    std::vector<Carry> carries = bound_;
    std::string guess;  // A failure may come from it.
    for (size_t i = 0; i < carries.size(); ++i) {
      const int place = carries[i].input;
      if (!std::holds_alternative<None>(inputs[place])) continue;
      if (!values_.empty()) carries[i] = carries_[i];
      inputs[place] = values_.empty() ? InitialValue(signature_, place, inputs) : values_[i];
      const auto* tensor = std::get_if<Tensor>(&inputs[place]);
      if (values_.empty() && guess.empty() && tensor != nullptr && tensor->size() == 0) {
        guess = absl::StrCat("with '", signature_.inputs[place].name, "' starting as ",
                             tensor->TypeString());
      }
    }
    options.carries = carries;
    std::vector<HostValue> outputs =
        WithContext(guess, [&] { return OrFail(callee_(inputs, options)); });
    std::vector<HostValue> values;
    for (const Carry& carry : carries) values.push_back(std::exchange(outputs[carry.output], {}));
    if (accept) refusal = accept(outputs);
    if (refusal.ok()) {
      carries_ = std::move(carries);
      values_ = std::move(values);
    }
    return outputs;
  });
  if (!refusal.ok()) return refusal;
  return results;
}

absl::StatusOr<HostValue> State::Read(int output) {
  return Catch([&] {
    const auto claim = Claim(is_busy_);
    if (output < 0 || output >= std::ssize(signature_.outputs)) Fail("there is no output ", output);
    const std::string& name = signature_.outputs[output].name;
    const auto i = std::ranges::find(bound_, output, &Carry::output) - bound_.begin();
    if (i == std::ssize(bound_)) Fail("output '", name, "' is not bound");
    if (values_.empty()) Fail("no call has given output '", name, "' yet");
    return carries_[i].DenseCopy(values_[i]);
  });
}

absl::Status State::Reset() {
  return Catch([&] {
    const auto claim = Claim(is_busy_);
    values_.clear();
  });
}

}  // namespace weft::vm
