#include "tools/values/spec.h"

#include <algorithm>
#include <optional>
#include <random>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/error.h"
#include "base/file.h"
#include "tools/values/npy.h"
#include "tools/values/npz.h"
#include "tools/values/text.h"
#include "tools/values/value_proto.h"

namespace weft::tools {
namespace {

constexpr std::string_view kRandom = "random";
constexpr std::string_view kIgnored = "(ignored)";

bool IsTypedFile(std::string_view path) { return path.ends_with(".npy") || path.ends_with(".pb"); }

HostValue ReadTypedFile(const std::string& path, const vm::Port& port) {
  if (!IsTypedFile(path)) {
    Fail(path, " is not a .npy or .pb file; give a raw file a type, as in 2x3xf32=@", path);
  }
  const std::string bytes = ReadFile(path);
  return WithContext(path, [&] {
    return path.ends_with(".npy") ? ParseNpy(bytes) : ParseValueProto(bytes, port).value;
  });
}

Tensor ReadFileAs(const TensorType& type, const std::string& path) {
  if (!IsTypedFile(path)) {
    const std::string bytes = ReadFile(path);
    return WithContext(path,
                       [&] { return Tensor::FromPackedBytes(type.dtype, type.shape, bytes); });
  }
  Tensor tensor = std::get<Tensor>(ReadTypedFile(path, {}));
  if (tensor.dtype() != type.dtype || tensor.shape() != type.shape) {
    Fail(path, " holds ", tensor.TypeString(), ", not the type stated before it");
  }
  return tensor;
}

// Integers are 0 or 1, which serve as masks and as indices into nearly anything.
Tensor RandomTensor(const TensorType& type, std::mt19937_64& generator) {
  Tensor tensor = Tensor::Uninitialized(type.dtype, type.shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const uint64_t bits = generator();
    if (type.dtype == DType::kString) {
      tensor.data<std::string>()[i] = std::string(1, static_cast<char>('a' + bits % 26));
    } else if (IsFloat(type.dtype)) {
      tensor.Set(i, Scalar::FromDouble(type.dtype, static_cast<double>(bits >> 11) * 0x1p-52 - 1));
    } else {
      tensor.Set(i, Scalar::FromInt(type.dtype, static_cast<int64_t>(bits & 1)));
    }
  }
  return tensor;
}

class Binder {
 public:
  // `role` is "input" or "output". Only the first `positional` ports take values without names.
  Binder(std::string role, std::vector<vm::Port> ports, size_t positional, RandomOptions random)
      : role_(std::move(role)),
        ports_(std::move(ports)),
        positional_(positional),
        open_size_(random.open_size),
        generator_(random.seed),
        values_(ports_.size()),
        bound_(ports_.size()) {}

  PortValues Bind(const std::vector<std::string>& specs) {
    for (const std::string& spec : specs) BindIfNamed(absl::StripAsciiWhitespace(spec));
    size_t port = 0;
    for (const auto& entry : unnamed_) {
      while (port < positional_ && bound_[port]) ++port;
      if (port == positional_) Fail("too many values: ", DescribePorts());
      const auto* spec = std::get_if<std::string_view>(&entry);
      Set(port, spec != nullptr ? Evaluate(*spec, ports_[port]) : std::get<HostValue>(entry));
    }
    return values_;
  }

  // Values without names may have slipped out of place unless they fill all the ports.
  void RequireAllOrOnlyNamed() const {
    if (!unnamed_.empty() && std::ranges::count(bound_, false) > 0) {
      Fail("too few values: ", DescribePorts(), "; skip one with ", kIgnored);
    }
  }

 private:
  std::string DescribePorts() const {
    const auto names =
        absl::StrJoin(std::span(ports_).first(positional_), ", ",
                      [](std::string* out, const vm::Port& port) { *out += port.name; });
    return absl::StrCat("the model has ", positional_, " ", role_, positional_ == 1 ? "" : "s",
                        " (", names, ")");
  }

  bool HasPort(std::string_view name) const {
    return std::ranges::find(ports_, name, &vm::Port::name) != ports_.end();
  }

  void Set(size_t port, std::optional<HostValue> value) {
    if (bound_[port]) Fail(role_, " '", ports_[port].name, "' is given twice");
    bound_[port] = true;
    values_[port] = std::move(value);
  }

  // Outputs may share a name.
  template <typename MakeValue>
  void SetByName(std::string_view name, MakeValue make_value) {
    if (!HasPort(name)) Fail("no ", role_, " is named '", name, "': ", DescribePorts());
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (ports_[i].name == name) Set(i, make_value(ports_[i]));
    }
  }

  void BindArchive(const std::string& path) {
    const std::string bytes = ReadFile(path);
    WithContext(path, [&] {
      for (const NamedValue& entry : ParseNpz(bytes)) {
        // numpy.savez gives these names to the arrays that it is passed without one.
        if (entry.name.starts_with("arr_") && !HasPort(entry.name)) {
          unnamed_.emplace_back(entry.value);
        } else {
          SetByName(entry.name, [&](const vm::Port&) { return entry.value; });
        }
      }
    });
  }

  void BindIfNamed(std::string_view spec) {
    if (spec.starts_with('@') && spec.ends_with(".npz")) {
      return BindArchive(std::string(spec.substr(1)));
    }
    const size_t equals = spec.find('=');
    const std::string_view name = spec.substr(0, equals);
    const std::string_view rest = spec.substr(equals + 1);
    // In "x=2xf32=1" the name is evident; in "f32=1" it must be a port's.
    const bool rest_is_spec = rest == kRandom || rest == kIgnored || rest == "none" ||
                              rest.starts_with('@') ||
                              TryParseTensorType(rest.substr(0, rest.find('=')));
    const bool names_port = HasPort(name) && (rest_is_spec || !TryParseTensorType(name));
    const bool names_nothing =
        rest_is_spec && !TryParseTensorType(name) && name.find_first_of("@?0123456789") != 0;
    if (equals != spec.npos && (names_port || names_nothing)) {
      SetByName(name, [&](const vm::Port& port) { return Evaluate(rest, port); });
    } else {
      unnamed_.emplace_back(spec);
    }
  }

  TensorType TypeOf(const vm::Port& port) const {
    if (!port.shape || port.is_sequence) Fail("'random' needs a type here, as in 2x3xf32=random");
    TensorType type{port.dtype, {}};
    for (const vm::Port::Dimension& dimension : *port.shape) {
      type.shape.push_back(dimension.size < 0 ? open_size_ : dimension.size);
    }
    return type;
  }

  std::optional<HostValue> Evaluate(std::string_view spec, const vm::Port& port) {
    if (spec == kIgnored && role_ == "output") return std::nullopt;
    return WithContext(absl::StrCat(role_, " '", port.name, "'"), [&]() -> HostValue {
      if (spec == "none") return None{};
      if (spec == kRandom) return RandomTensor(TypeOf(port), generator_);
      if (spec.starts_with('@')) return ReadTypedFile(std::string(spec.substr(1)), port);
      const std::pair<std::string_view, std::string_view> parts =
          absl::StrSplit(spec, absl::MaxSplits('=', 1));
      const TensorType type = ParseTensorType(parts.first);
      if (parts.second == kRandom) return RandomTensor(type, generator_);
      if (parts.second.starts_with('@'))
        return ReadFileAs(type, std::string(parts.second.substr(1)));
      return ParseElements(type, parts.second);
    });
  }

  const std::string role_;
  const std::vector<vm::Port> ports_;
  const size_t positional_;
  const int64_t open_size_;
  std::mt19937_64 generator_;
  PortValues values_;
  std::vector<bool> bound_;
  std::vector<std::variant<std::string_view, HostValue>> unnamed_;
};

}  // namespace

std::vector<vm::Port> InputPorts(const vm::Signature& signature) {
  std::vector<vm::Port> ports = signature.inputs;
  for (const std::string& name : signature.default_names) ports.push_back({.name = name});
  return ports;
}

Feed ToFeed(const std::vector<vm::Port>& ports, const PortValues& values) {
  Feed feed;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (values[i]) feed[ports[i].name] = *values[i];
  }
  return feed;
}

Feed ReadInputs(const std::vector<std::string>& specs, const vm::Signature& signature,
                const RandomOptions& random) {
  const std::vector<vm::Port> ports = InputPorts(signature);
  return ToFeed(ports, Binder("input", ports, signature.inputs.size(), random).Bind(specs));
}

PortValues ReadExpectedOutputs(const std::vector<std::string>& specs,
                               const vm::Signature& signature) {
  Binder binder("output", signature.outputs, signature.outputs.size(), {});
  PortValues values = binder.Bind(specs);
  binder.RequireAllOrOnlyNamed();
  return values;
}

}  // namespace weft::tools
