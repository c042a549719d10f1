// weft._native: the classes and functions that Python sees. weft/_native.pyi describes them.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/status.h"
#include "compiler/session.h"
#include "importer/importer.h"
#include "nanobind/nanobind.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "python/arrays.h"
#include "python/callbacks.h"
#include "python/gpu_tensors.h"
#include "python/model.h"
#include "vm/cuda/driver.h"
#include "vm/state.h"

namespace weft::python {
namespace {

using nb::literals::operator""_a;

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
