#include "python/model.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/specialize.h"
#include "importer/importer.h"
#include "nanobind/stl/string.h"

namespace weft::python {
namespace {

template <typename Work>
auto WithoutGil(const Work& work) {
  const nb::gil_scoped_release released;
  return OrFail(work());
}

std::string PathFrom(nb::handle path) {
  return nb::bytes(nb::module_::import_("os").attr("fsencode")(path)).c_str();
}

}  // namespace

nb::object Text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

std::string NameFrom(nb::handle name) {
  std::string text;
  if (!nb::try_cast(name, text)) Fail("a name must be a str, not ", nb::repr(name).c_str());
  return text;
}

Model::Model(nb::object source, const SessionOptions& options)
    : source_(std::move(source)),
      session_(Open(source_, options)),
      signature_(*OrFail(vm::FindSignature(session_->executable(), ""))) {
  for (const vm::Port& port : signature_.inputs) input_names_.push_back(Text(port.name));
  for (size_t i = 0; i < signature_.outputs.size(); ++i) {
    output_positions_[Text(signature_.outputs[i].name)] = i;
  }
}

nb::list Model::Run(nb::handle output_names, nb::handle feed, const vm::CallOptions& options) {
  const Positions wanted = FindOutputs(output_names);
  const std::vector<HostValue> results = Call(feed, options);
  nb::list outputs;
  if (wanted.empty()) {
    for (const HostValue& result : results) outputs.append(ToPython(result));
  }
  for (int position : wanted) outputs.append(ToPython(results[position]));
  return outputs;
}

nb::list Model::Run(vm::State& state, nb::handle output_names, nb::handle feed,
                    const vm::CallOptions& options) {
  Positions wanted = FindOutputs(output_names);
  if (wanted.empty()) {
    for (int i = 0; i < std::ssize(signature_.outputs); ++i) {
      if (!state.BindsOutput(i)) wanted.push_back(i);
    }
  }
  Borrowed borrowed;
  const auto inputs = ReadFeed(nb::handle(&PyDict_Type)(feed), borrowed);
  const std::vector<HostValue> results =
      WithoutGil([&] { return state.Call(OrFail(vm::PlaceInputs(signature_, inputs)), options); });
  nb::list outputs;
  for (int i : wanted) {
    outputs.append(state.BindsOutput(i) ? Read(state, i) : ToPython(results[i]));
  }
  return outputs;
}

nb::object Model::Read(vm::State& state, int output) {
  return ToPython(WithoutGil([&] { return state.Read(output); }));
}

int Model::FindOutput(nb::handle name) const {
  PyObject* position = PyDict_GetItem(output_positions_.ptr(), name.ptr());
  if (position == nullptr) {
    Fail("there is no output '", NameFrom(name), "'; the model gives ",
         nb::repr(nb::list(output_positions_)).c_str());
  }
  return static_cast<int>(PyLong_AsLong(position));
}

const std::vector<vm::Port>& Model::OverridableInputs() {
  if (!overridable_) {
    auto ports = WithoutGil([&] { return session_->OverridableInputs(); });
    // Another thread may have got there meanwhile, and be using its list.
    if (!overridable_) overridable_ = std::move(ports);
  }
  return *overridable_;
}

std::unique_ptr<Session> Model::Open(nb::handle source, const SessionOptions& options) {
  if (nb::bytes bytes; nb::try_cast(source, bytes)) {
    const std::string_view model(bytes.c_str(), bytes.size());
    return WithoutGil([&] { return Session::FromBytes(model, options); });
  }
  const std::string path = PathFrom(source);
  return WithoutGil([&] { return Session::Open(path, options); });
}

Model::Positions Model::FindOutputs(nb::handle names) const {
  Positions positions;
  if (names.is_none()) return positions;
  if (nb::isinstance<nb::str>(names)) Fail("the names of the outputs must be a list, not a str");
  for (nb::handle name : names) positions.push_back(FindOutput(name));
  return positions;
}

std::vector<HostValue> Model::Call(nb::handle feed, const vm::CallOptions& options) {
  if (!PyDict_Check(feed.ptr())) return Call(nb::handle(&PyDict_Type)(feed), options);
  if (PyDict_Size(feed.ptr()) != std::ssize(input_names_)) return CallByName(feed, options);
  Borrowed borrowed;
  absl::InlinedVector<HostValue, 8> inputs;
  for (size_t i = 0; i < input_names_.size(); ++i) {
    PyObject* value = PyDict_GetItem(feed.ptr(), input_names_[i].ptr());
    if (value == nullptr) return CallByName(feed, options);
    inputs.push_back(FromPython(nb::borrow(value), signature_.inputs[i], borrowed));
  }
  return WithoutGil([&] { return session_->Call({inputs.data(), inputs.size()}, options); });
}

std::vector<HostValue> Model::CallByName(nb::handle feed, const vm::CallOptions& options) {
  Borrowed borrowed;
  const auto inputs = ReadFeed(feed, borrowed);
  return WithoutGil([&] { return session_->Run(inputs, options); });
}

std::map<std::string, HostValue> Model::ReadFeed(nb::handle feed, Borrowed& borrowed) {
  std::map<std::string, HostValue> inputs;
  for (nb::handle item : nb::borrow<nb::dict>(feed).items()) {
    const std::string name = NameFrom(item[0]);
    const bool is_default = std::ranges::count(signature_.default_names, name) > 0;
    const std::vector<vm::Port>& ports = is_default ? OverridableInputs() : signature_.inputs;
    const auto port = std::ranges::find(ports, name, &vm::Port::name);
    // The session has the words for a name that is unknown.
    inputs[name] = port != ports.end() ? FromPython(item[1], *port, borrowed) : None{};
  }
  return inputs;
}

std::shared_ptr<OpenModel> OpenModel::Find(const nb::object& source,
                                           const SessionOptions& options) {
  const auto read = [&](const ImportOptions& how) {
    nb::bytes bytes;
    return OrFail(nb::try_cast(source, bytes) ? ImportOnnxBytes({bytes.c_str(), bytes.size()}, how)
                                              : LoadModel(PathFrom(source), how));
  };
  const std::optional<vm::Signature> signature = FindOpenSignature(read, options.model, "");
  return signature ? std::make_shared<OpenModel>(source, options, *signature) : nullptr;
}

std::shared_ptr<Model> OpenModel::For(nb::handle feed) {
  constexpr size_t kMostSpecializations = 16;
  Borrowed borrowed;
  std::map<std::string, HostValue> arguments;
  for (const vm::Port& port : signature_.inputs) {
    if (!IsOpen(port)) continue;
    arguments[port.name] = FromPython(feed.attr("get")(Text(port.name)), port, borrowed);
  }
  SessionOptions options = options_;
  options.model = Specialize(options.model, signature_, arguments);
  Key key;
  for (const auto& [name, type] : options.model.input_types) {
    key.emplace_back(type.dtype, type.shape.size());
  }
  if (const auto found = models_.find(key); found != models_.end()) return found->second;
  const auto model = std::make_shared<Model>(source_, options);
  if (models_.size() >= kMostSpecializations) models_.clear();
  return models_[key] = model;
}

}  // namespace weft::python
