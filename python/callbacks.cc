#include "python/callbacks.h"

#include <ctime>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/host_functions.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"
#include "ops/host_operator.h"
#include "ops/standard.h"
#include "python/arrays.h"

namespace weft::python {
namespace {

namespace nb = nanobind;

// Each look waits for the GIL, so calls that are shorter take none.
constexpr std::chrono::milliseconds kTimeBetweenLooks(100);

const Registry* custom_registry = nullptr;

// A Python function that any thread may hold and call.
class Callback {
 public:
  explicit Callback(nb::object function)
      : function_(new nb::object(std::move(function)), [](nb::object* object) {
          const nb::gil_scoped_acquire gil;
          delete object;
        }) {}

  template <typename Use>
  auto With(Use use) const {
    const nb::gil_scoped_acquire gil;
    try {
      return use(*function_);
    } catch (nb::python_error& error) {
      error.restore();
      Fail("a Python function raised an exception");
    }
  }

 private:
  std::shared_ptr<nb::object> function_;
};

// Neither side may keep a view of memory that the other can change or free.
HostValue Copy(HostValue value) {
  if (auto* tensor = std::get_if<Tensor>(&value)) {
    if (tensor->residence() == Residence::kHost) *tensor = tensor->Clone();
  }
  if (auto* sequence = std::get_if<Sequence>(&value)) {
    for (Tensor& element : sequence->elements) element = element.Clone();
  }
  return value;
}

std::vector<HostValue> CallWithArrays(nb::handle function, std::span<const HostValue> arguments) {
  nb::list arrays;
  for (const HostValue& argument : arguments) arrays.append(ToPython(Copy(argument)));
  std::vector<HostValue> results;
  const nb::object returned = function(*arrays);
  for (const nb::handle result : returned) {
    Borrowed borrowed;
    results.push_back(Copy(FromPython(result, {.name = "result"}, borrowed)));
  }
  return results;
}

// ONNX's number of the element type, and for each dimension a size, an expression's text or None.
using Dimension = std::optional<std::variant<int64_t, std::string>>;
using Description = std::pair<int, std::vector<Dimension>>;

std::vector<Type> InferTypes(nb::handle infer, const OperatorCall& call) {
  std::map<std::string, Expr> sizes;
  std::vector<std::optional<Description>> inputs;
  for (const Value& input : call.inputs) {
    std::optional<Description>& description = inputs.emplace_back();
    if (!input.defined() || !input.type().is_tensor()) continue;
    description.emplace().first = static_cast<int>(input.dtype());
    for (const Expr& size : input.shape()) {
      sizes[size.ToString()] = size;
      description->second.push_back(size.AsInt() ? Dimension(*size.AsInt()) : size.ToString());
    }
  }
  std::vector<Description> results;
  if (!nb::try_cast(infer(inputs), results)) Fail("a dimension must be an int, a str or None");
  std::vector<Type> types;
  for (const auto& [number, dimensions] : results) {
    Type& type = types.emplace_back(Type{static_cast<DType>(number)});
    for (const Dimension& dimension : dimensions) {
      Expr& size = type.shape.emplace_back();
      if (!dimension) continue;
      if (const auto* fixed = std::get_if<int64_t>(&*dimension)) {
        if (*fixed < 0) Fail("a dimension cannot be ", *fixed);
        size = *fixed;
        continue;
      }
      const auto& name = std::get<std::string>(*dimension);
      if (!sizes.contains(name)) Fail("no input has the dimension '", name, "'");
      size = sizes.at(name);
    }
  }
  return types;
}

void RegisterOperator(const std::string& name, const std::vector<std::string>& attributes,
                      nb::object infer, bool is_pure) {
  // Sessions may still use the registry that this one succeeds.
  auto* registry =
      new Registry(custom_registry != nullptr ? *custom_registry : StandardOperators());
  const auto result_types = [callback = Callback(std::move(infer))](const OperatorCall& call) {
    return callback.With([&](nb::handle function) { return InferTypes(function, call); });
  };
  (*registry)[name] = DefineHostOperator({name, attributes, result_types, is_pure});
  custom_registry = registry;
}

}  // namespace

void DefineCallbacks(nb::module_& module) {
  module.def("register_function", [](const std::string& name, nb::object function) {
    RegisterHostFunction(
        name, [callback = Callback(std::move(function))](std::span<const HostValue> arguments) {
          return callback.With([&](nb::handle f) { return CallWithArrays(f, arguments); });
        });
  });
  module.def("register_operator", RegisterOperator);
}

const Registry* CustomRegistry() { return custom_registry; }

bool CallWatcher::IsTerminated() const {
  return !run_options_.is_none() && nb::bool_(run_options_.attr("terminate"));
}

StopConditions CallWatcher::Start() {
  if (IsTerminated()) Fail("the call was not started, since RunOptions.terminate is set");
  StopConditions stop;
  if (!run_options_.is_none()) {
    const nb::object seconds = nb::getattr(run_options_, "timeout_seconds", nb::none());
    if (!seconds.is_none()) stop = StopConditions::After(static_cast<double>(nb::float_(seconds)));
  }
  stop.is_cancelled = [this] { return IsCancelled(); };
  return stop;
}

bool CallWatcher::IsCancelled() {
  // This runs before every kernel, and the precise clock costs several times as much.
  timespec time = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const auto now = std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  if (last_look_.count() == 0) last_look_ = now;
  if (now - last_look_ < kTimeBetweenLooks) return false;
  last_look_ = now;
  const nb::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0 || IsTerminated();
}

}  // namespace weft::python
