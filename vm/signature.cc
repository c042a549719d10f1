#include "vm/signature.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "base/status.h"

namespace weft::vm {
namespace {

template <typename Items>
std::string ListNames(const Items& items) {
  if (items.empty()) return "none";
  return absl::StrJoin(items, ", ", [](std::string* out, const auto& item) {
    absl::StrAppend(out, "'", item.name, "'");
  });
}

// What keeps `tensor` from being the port's, or one of its elements. Empty if nothing does.
std::string Mismatch(const Port& port, const Tensor& tensor) {
  if (tensor.dtype() != port.dtype) return "the element type differs";
  if (!port.shape) return "";
  if (tensor.rank() != std::ssize(*port.shape)) return "the rank differs";
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t size = (*port.shape)[axis].size;
    if (size >= 0 && size != tensor.shape()[axis]) {
      return absl::StrCat("the size of dimension ", axis, " differs");
    }
  }
  return "";
}

void CheckInput(const Port& port, const HostValue& value) {
  const auto refuse = [&](const auto&... actual) {
    Fail("input '", port.name, "' must be ", port.TypeString(), ", but ", actual...);
  };
  const auto check_tensor = [&](const Tensor& tensor, std::string_view verb) {
    const std::string mismatch = Mismatch(port, tensor);
    if (!mismatch.empty()) refuse(verb, tensor.TypeString(), ": ", mismatch);
  };
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    if (port.is_sequence) refuse("is ", tensor->TypeString());
    check_tensor(*tensor, "is ");
  } else if (const auto* sequence = std::get_if<Sequence>(&value)) {
    if (!port.is_sequence) refuse("is a sequence");
    for (const Tensor& element : sequence->elements) {
      check_tensor(element, "holds ");
      if (element.residence() != Residence::kHost) refuse("holds a tensor on a GPU");
    }
  } else if (!port.is_optional) {
    refuse("is missing");
  }
}

}  // namespace

std::string Port::TypeString() const {
  const auto append = [](std::string* out, const Dimension& dimension) {
    if (dimension.size >= 0) {
      absl::StrAppend(out, dimension.size);
    } else {
      absl::StrAppend(out, dimension.name.empty() ? "?" : dimension.name);
    }
  };
  std::string text =
      absl::StrCat(dtype, "[", shape ? absl::StrJoin(*shape, ",", append) : "*", "]");
  if (is_sequence) text = absl::StrCat("sequence<", text, ">");
  return is_optional ? absl::StrCat("optional<", text, ">") : text;
}

int FunctionIndex(std::span<const Signature> signatures, const std::string& name) {
  if (name.empty() && signatures.size() == 1) return 0;
  const auto found = std::ranges::find(signatures, name, &Signature::name);
  if (found == signatures.end()) {
    Fail(name.empty() ? "name a function" : absl::StrCat("there is no function '", name, "'"),
         "; the executable has ", ListNames(signatures));
  }
  return static_cast<int>(found - signatures.begin());
}

void CheckInputs(const Signature& signature, std::span<const HostValue> inputs) {
  if (inputs.size() != signature.inputs.size()) {
    Fail("got ", inputs.size(), " inputs, but the model takes ", signature.inputs.size(), " (",
         ListNames(signature.inputs), ")");
  }
  for (size_t i = 0; i < inputs.size(); ++i) CheckInput(signature.inputs[i], inputs[i]);
}

absl::StatusOr<const Signature*> FindSignature(const Executable& executable,
                                               const std::string& function) {
  const std::vector<Signature>& signatures = executable.signatures();
  return Catch([&] { return &signatures[FunctionIndex(signatures, function)]; });
}

absl::StatusOr<std::vector<HostValue>> PlaceInputs(const Signature& signature,
                                                   const std::map<std::string, HostValue>& inputs) {
  return Catch([&] {
    std::vector<HostValue> ordered(signature.inputs.size());
    for (const auto& [name, value] : inputs) {
      const auto port = std::ranges::find(signature.inputs, name, &Port::name);
      if (port != signature.inputs.end()) {
        ordered[port - signature.inputs.begin()] = value;
      } else if (std::ranges::count(signature.default_names, name) > 0) {
        Fail("the default of input '", name,
             "' was compiled in as a constant; run the model itself to override it");
      } else {
        Fail("there is no input '", name, "'; the model takes ", ListNames(signature.inputs));
      }
    }
    return ordered;
  });
}

absl::StatusOr<std::vector<HostValue>> OrderInputs(const Signature& signature,
                                                   const std::map<std::string, HostValue>& inputs) {
  return Catch([&] {
    std::vector<HostValue> ordered = OrFail(PlaceInputs(signature, inputs));
    CheckInputs(signature, ordered);
    return ordered;
  });
}

}  // namespace weft::vm
