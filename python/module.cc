// weft._native: the part of a session that every call goes through. weft/_native.pyi describes it.

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/error.h"
#include "base/status.h"
#include "compiler/session.h"
#include "compiler/specialize.h"
#include "importer/importer.h"
#include "nanobind/nanobind.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "python/arrays.h"
#include "python/callbacks.h"
#include "python/gpu_tensors.h"
#include "vm/cuda/driver.h"
#include "vm/state.h"

namespace weft::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;

template <typename Work>
auto WithoutGil(const Work& work) {
  const nb::gil_scoped_release released;
  return OrFail(work());
}

// Names and messages come from models, which need not be valid UTF-8.
nb::object Text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

std::string NameFrom(nb::handle name) {
  std::string text;
  if (!nb::try_cast(name, text)) Fail("a name must be a str, not ", nb::repr(name).c_str());
  return text;
}

std::string PathFrom(nb::handle path) {
  return nb::bytes(nb::module_::import_("os").attr("fsencode")(path)).c_str();
}

nb::list Describe(const std::vector<vm::Port>& ports) {
  nb::list descriptions;
  for (const vm::Port& port : ports) {
    nb::list shape;
    for (const auto& [size, name] : port.shape.value_or(std::vector<vm::Port::Dimension>())) {
      shape.append(size >= 0 ? nb::int_(size) : Text(name));
    }
    descriptions.append(nb::make_tuple(Text(port.name), static_cast<int>(port.dtype), shape,
                                       port.is_sequence, port.is_optional));
  }
  return descriptions;
}

// A loaded model, with what makes calls on it quick.
class Model {
 public:
  // `source` is a path or the bytes of a model.
  Model(nb::object source, const SessionOptions& options)
      : source_(std::move(source)),
        session_(Open(source_, options)),
        signature_(*OrFail(vm::FindSignature(session_->executable(), ""))) {
    for (const vm::Port& port : signature_.inputs) input_names_.push_back(Text(port.name));
    for (size_t i = 0; i < signature_.outputs.size(); ++i) {
      output_positions_[Text(signature_.outputs[i].name)] = i;
    }
  }

  const Session& session() const { return *session_; }
  const vm::Signature& signature() const { return signature_; }

  nb::list Run(nb::handle output_names, nb::handle feed, const vm::CallOptions& options) {
    const Positions wanted = FindOutputs(output_names);
    const std::vector<HostValue> results = Call(feed, options);
    nb::list outputs;
    if (wanted.empty()) {
      for (const HostValue& result : results) outputs.append(ToPython(result));
    }
    for (int position : wanted) outputs.append(ToPython(results[position]));
    return outputs;
  }

  // By default, gives the outputs that are not bound.
  nb::list Run(vm::State& state, nb::handle output_names, nb::handle feed,
               const vm::CallOptions& options) {
    Positions wanted = FindOutputs(output_names);
    if (wanted.empty()) {
      for (int i = 0; i < std::ssize(signature_.outputs); ++i) {
        if (!state.BindsOutput(i)) wanted.push_back(i);
      }
    }
    Borrowed borrowed;
    const auto inputs = ReadFeed(nb::handle(&PyDict_Type)(feed), borrowed);
    const std::vector<HostValue> results = WithoutGil(
        [&] { return state.Call(OrFail(vm::PlaceInputs(signature_, inputs)), options); });
    nb::list outputs;
    for (int i : wanted) {
      outputs.append(state.BindsOutput(i) ? Read(state, i) : ToPython(results[i]));
    }
    return outputs;
  }

  static nb::object Read(vm::State& state, int output) {
    return ToPython(WithoutGil([&] { return state.Read(output); }));
  }

  int FindOutput(nb::handle name) const {
    PyObject* position = PyDict_GetItem(output_positions_.ptr(), name.ptr());
    if (position == nullptr) {
      Fail("there is no output '", NameFrom(name), "'; the model gives ",
           nb::repr(nb::list(output_positions_)).c_str());
    }
    return static_cast<int>(PyLong_AsLong(position));
  }

  const std::vector<vm::Port>& OverridableInputs() {
    if (!overridable_) {
      auto ports = WithoutGil([&] { return session_->OverridableInputs(); });
      // Another thread may have got there meanwhile, and be using its list.
      if (!overridable_) overridable_ = std::move(ports);
    }
    return *overridable_;
  }

 private:
  using Positions = absl::InlinedVector<int, 8>;

  static std::unique_ptr<Session> Open(nb::handle source, const SessionOptions& options) {
    if (nb::bytes bytes; nb::try_cast(source, bytes)) {
      const std::string_view model(bytes.c_str(), bytes.size());
      return WithoutGil([&] { return Session::FromBytes(model, options); });
    }
    const std::string path = PathFrom(source);
    return WithoutGil([&] { return Session::Open(path, options); });
  }

  Positions FindOutputs(nb::handle names) const {
    Positions positions;
    if (names.is_none()) return positions;
    if (nb::isinstance<nb::str>(names)) Fail("the names of the outputs must be a list, not a str");
    for (nb::handle name : names) positions.push_back(FindOutput(name));
    return positions;
  }

  std::vector<HostValue> Call(nb::handle feed, const vm::CallOptions& options) {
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

  // For a feed that overrides a default, leaves out an optional input, or is wrong.
  std::vector<HostValue> CallByName(nb::handle feed, const vm::CallOptions& options) {
    Borrowed borrowed;
    const auto inputs = ReadFeed(feed, borrowed);
    return WithoutGil([&] { return session_->Run(inputs, options); });
  }

  std::map<std::string, HostValue> ReadFeed(nb::handle feed, Borrowed& borrowed) {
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

  const nb::object source_;  // Variants are compiled from its bytes.
  const std::unique_ptr<Session> session_;
  const vm::Signature& signature_;
  std::vector<nb::object> input_names_;
  nb::dict output_positions_;
  std::optional<std::vector<vm::Port>> overridable_;
};

// A model that leaves the rank or the element type of an input open. It is compiled for those that
// calls have.
class OpenModel {
 public:
  // Null if it has no such input.
  static std::shared_ptr<OpenModel> Find(const nb::object& source, const SessionOptions& options) {
    const auto read = [&](const ImportOptions& how) {
      nb::bytes bytes;
      return OrFail(nb::try_cast(source, bytes)
                        ? ImportOnnxBytes({bytes.c_str(), bytes.size()}, how)
                        : LoadModel(PathFrom(source), how));
    };
    const std::optional<vm::Signature> signature = FindOpenSignature(read, options.model, "");
    return signature ? std::make_shared<OpenModel>(source, options, *signature) : nullptr;
  }

  OpenModel(nb::object source, SessionOptions options, vm::Signature signature)
      : source_(std::move(source)),
        options_(std::move(options)),
        signature_(std::move(signature)) {}

  const std::string& target() const { return options_.compile.target; }
  const std::vector<vm::Port>& inputs() const { return signature_.inputs; }

  std::shared_ptr<Model> For(nb::handle feed) {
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

 private:
  using Key = std::vector<std::pair<DType, size_t>>;

  const nb::object source_;
  const SessionOptions options_;
  const vm::Signature signature_;
  std::map<Key, std::shared_ptr<Model>> models_;
};

// The base of InferenceSession, so that no Python code lies between a caller and Run.
struct NativeSession {
  std::shared_ptr<Model> model;  // Of an open one, what the last call used.
  std::shared_ptr<OpenModel> open;
  nb::object profile = nb::none();  // A list that gets the launches of each call, or None.

  std::shared_ptr<Model> Loaded() const {
    if (model == nullptr) {
      Fail(open != nullptr ? "the model has an input without a fixed type, so call it first"
                           : "the session has no model");
    }
    return model;
  }

  template <bool kOnDevice>
  nb::list Run(nb::handle output_names, nb::handle feed, nb::handle run_options) {
    if (const std::shared_ptr<OpenModel> general = open) model = general->For(feed);
    // Another thread may replace it whenever Python code runs.
    const std::shared_ptr<Model> own = Loaded();
    return Watch(run_options, kOnDevice, [&](const vm::CallOptions& options) {
      return own->Run(output_names, feed, options);
    });
  }

  // Lets `run_options` stop `call`, and records its profile.
  template <typename Call>
  nb::list Watch(nb::handle run_options, bool on_device, const Call& call) const {
    CallWatcher watcher(run_options);
    vm::CallOptions options = {.results_on_device = on_device, .stop = watcher.Start()};
    if (profile.is_none()) return call(options);
    const nb::object calls = profile;
    const nb::object start_ns = nb::module_::import_("time").attr("time_ns")();
    std::vector<vm::LaunchRecord> records;
    options.profile = &records;
    nb::list outputs = call(options);
    nb::list launches;
    for (const vm::LaunchRecord& record : records) {
      nb::list nodes;
      for (const std::string& location : record.locations) nodes.append(Text(location));
      launches.append(nb::make_tuple(record.kernel, nodes, record.start_ns, record.duration_ns));
    }
    calls.attr("append")(nb::make_tuple(start_ns, launches));
    return outputs;
  }
};

class NativeState {
 public:
  NativeState(nb::handle session, nb::handle bindings)
      : session_(nb::borrow(session)), model_(nb::cast<const NativeSession&>(session).Loaded()) {
    if (!nb::hasattr(bindings, "items")) Fail("the bindings must map outputs to inputs, by name");
    std::vector<vm::Binding> names;
    for (nb::handle item : bindings.attr("items")()) {
      names.push_back({NameFrom(item[0]), NameFrom(item[1])});
    }
    const auto call = std::bind_front(&Session::Call, &model_->session());
    state_ = OrFail(vm::State::Create(model_->signature(), call, names));
  }

  template <bool kOnDevice>
  nb::list Run(nb::handle output_names, nb::handle feed, nb::handle run_options) {
    return nb::cast<const NativeSession&>(session_).Watch(
        run_options, kOnDevice, [&](const vm::CallOptions& options) {
          return model_->Run(*state_, output_names, feed, options);
        });
  }

  nb::object Read(nb::handle name) { return Model::Read(*state_, model_->FindOutput(name)); }
  void Reset() { OrFail(state_->Reset()); }

 private:
  const nb::object session_;
  const std::shared_ptr<Model> model_;
  std::unique_ptr<vm::State> state_;
};

void Load(NativeSession& self, const nb::object& source, std::string target, int threads,
          int optimization_level, bool exact_math, std::map<std::string, int64_t> dimensions,
          std::optional<uint64_t> seed) {
  SessionOptions options = {
      .model = {.dimensions = std::move(dimensions), .allow_unknown_dimensions = true},
      .compile = {.target = std::move(target),
                  .optimization_level = optimization_level,
                  .exact_math = exact_math},
      .load = {.threads = threads, .seed = seed},
      .cache = CacheOptions::FromEnvironment()};
  // Most models need neither of the two remedies, and custom operators would bypass the cache.
  try {
    self.model = std::make_shared<Model>(source, options);
    self.open = nullptr;
  } catch (const Error&) {
    options.model.registry = CustomRegistry();
    const std::shared_ptr<OpenModel> open = OpenModel::Find(source, options);
    if (open == nullptr && options.model.registry == nullptr) throw;
    self.model = open != nullptr ? nullptr : std::make_shared<Model>(source, options);
    self.open = open;
  }
}

const char* ExceptionName(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::kInvalid:
    case Error::Kind::kBrokenAssumption:
      return "InvalidArgument";
    case Error::Kind::kUnsupported:
      return "Unsupported";
    case Error::Kind::kExhausted:
      return "ResourceExhausted";
    case Error::Kind::kInternal:
      return "Error";
  }
}

void TranslateError(const std::exception_ptr& exception, void*) {
  const auto raise = [](const char* name, const char* message) {
    if (PyErr_Occurred() != nullptr) return;  // From a callback, and the cause of this one.
    PyErr_SetObject(nb::module_::import_("weft._errors").attr(name).ptr(), Text(message).ptr());
  };
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    raise(ExceptionName(error.kind()), error.what());
  } catch (const Interruption& stop) {
    raise("Cancelled", stop.what());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  ImportNumpy();
  nb::set_leak_warnings(false);  // Programs often keep a session until they exit.
  nb::register_exception_translator(TranslateError);
  module.attr("__version__") = WEFT_VERSION;
  module.def("has_gpu", vm::cuda::HasGpu);
  module.def("has_external_data", [](const nb::bytes& path) {
    return !OrFail(ExternalDataFiles(path.c_str())).empty();
  });
  DefineGpuTensor(module);
  DefineCallbacks(module);

  nb::class_<NativeState>(module, "State",
                          "A series of calls, in which some outputs are the next call's inputs.")
      .def("run", &NativeState::Run<false>, "output_names"_a.none(), "input_feed"_a,
           "run_options"_a = nb::none(),
           "As the session's run. None names the outputs that are not bound.")
      .def("run_on_device", &NativeState::Run<true>, "output_names"_a.none(), "input_feed"_a,
           "run_options"_a = nb::none(), "As run, but leaves unbound tensors on the GPU.")
      .def("read", &NativeState::Read, "output_name"_a,
           "A copy of what the last call gave for a bound output.")
      .def("reset", &NativeState::Reset, "Forgets all calls.");

  using Self = const NativeSession&;
  nb::class_<NativeSession>(module, "Session")
      .def(nb::init<>())
      .def("run", &NativeSession::Run<false>, "output_names"_a.none(), "input_feed"_a,
           "run_options"_a = nb::none(),
           "Computes the named outputs, or all of them for None, from inputs given by name.")
      .def("run_on_device", &NativeSession::Run<true>, "output_names"_a.none(), "input_feed"_a,
           "run_options"_a = nb::none(), "As run, but leaves tensors on the session's GPU.")
      .def(
          "new_state",
          [](nb::handle self, nb::handle bindings) { return new NativeState(self, bindings); },
          "bindings"_a, "A State that binds these outputs to these inputs. Names may have a *.")
      .def("_load", Load, "source"_a, "target"_a, "threads"_a, "optimization_level"_a,
           "exact_math"_a, "dimensions"_a, "seed"_a.none())
      .def_rw("_profile", &NativeSession::profile, nb::for_setter(nb::arg().none()))
      .def_prop_ro("target",
                   [](Self self) {
                     return self.open != nullptr ? self.open->target()
                                                 : self.Loaded()->session().executable().target();
                   })
      .def("_inputs",
           [](Self self) {
             return Describe(self.open != nullptr ? self.open->inputs()
                                                  : self.Loaded()->signature().inputs);
           })
      .def("_outputs", [](Self self) { return Describe(self.Loaded()->signature().outputs); })
      .def("_overridable_inputs",
           [](Self self) { return Describe(self.Loaded()->OverridableInputs()); })
      .def("_metadata", [](Self self) {
        nb::dict metadata;
        for (const auto& [key, value] : self.Loaded()->session().executable().metadata()) {
          metadata[Text(key)] = Text(value);
        }
        return metadata;
      });
}

}  // namespace weft::python
