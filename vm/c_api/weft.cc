#include "vm/c_api/weft.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/status.h"
#include "base/tensor.h"
#include "vm/executable.h"
#include "vm/state.h"

struct weft_model {
  std::unique_ptr<weft::vm::Executable> executable;
  weft::vm::CallOptions call;
  std::deque<std::vector<int64_t>> shapes;  // The ports point into these.
  std::vector<weft_port> inputs;
  std::vector<weft_port> outputs;
};

struct weft_state {
  const weft_model& model;
  std::unique_ptr<weft::vm::State> state;
};

namespace weft::vm {
namespace {

static_assert(WEFT_MAX_RANK == kMaxRank);

thread_local std::string last_error;

weft_status Report(const absl::Status& status) {
  if (status.ok()) return WEFT_OK;
  last_error = status.message();
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return WEFT_INVALID_ARGUMENT;
    case absl::StatusCode::kUnimplemented:
      return WEFT_UNSUPPORTED;
    case absl::StatusCode::kFailedPrecondition:
      return WEFT_BROKEN_ASSUMPTION;
    case absl::StatusCode::kResourceExhausted:
      return WEFT_OUT_OF_MEMORY;
    case absl::StatusCode::kOutOfRange:
      return WEFT_BUFFER_TOO_SMALL;
    default:
      return WEFT_INTERNAL_ERROR;
  }
}

void RequireNonNull(const void* pointer, std::string_view what) {
  if (pointer == nullptr) Fail(what, " is NULL");
}

// A caller that was compiled against a later release has a larger struct.
weft_options CompleteOptions(const weft_options* given) {
  if (given == nullptr) return {};
  if (given->struct_size < sizeof(*given)) Fail("options.struct_size must be sizeof(options)");
  return *given;
}

std::vector<weft_port> DescribePorts(const std::vector<Port>& ports, weft_model& model) {
  std::vector<weft_port> described;
  for (const Port& port : ports) {
    if (port.is_sequence || port.is_optional || port.dtype == DType::kString) {
      Unsupported("'", port.name, "' is ", port.TypeString(),
                  ", but the C API passes only tensors of numbers");
    }
    std::vector<int64_t>& shape = model.shapes.emplace_back();
    for (const Port::Dimension& dimension : port.shape.value_or(std::vector<Port::Dimension>())) {
      shape.push_back(std::max<int64_t>(dimension.size, -1));
    }
    described.push_back({port.name.c_str(), static_cast<int32_t>(port.dtype),
                         port.shape ? static_cast<int32_t>(shape.size()) : -1, shape.data()});
  }
  return described;
}

template <typename Loader>
weft_status Load(const weft_options* given, weft_model** result, const Loader& load) {
  return Report(Catch([&] {
    RequireNonNull(result, "model");
    *result = nullptr;
    const weft_options options = CompleteOptions(given);
    LoadOptions how = {.threads = options.threads};
    if (options.seed != nullptr) how.seed = *options.seed;
    auto model = std::make_unique<weft_model>();
    model->executable = OrFail(load(how));
    if (options.function != nullptr) model->call.function = options.function;
    const Signature& signature = *OrFail(FindSignature(*model->executable, model->call.function));
    model->inputs = DescribePorts(signature.inputs, *model);
    model->outputs = DescribePorts(signature.outputs, *model);
    *result = model.release();
  }));
}

DType TypeOf(const weft_tensor& tensor) {
  const std::optional<DType> dtype = DTypeFromOnnx(tensor.type);
  if (!dtype || *dtype == DType::kString) Fail(tensor.type, " is not a type of numbers");
  return *dtype;
}

std::span<const int64_t> ShapeOf(const weft_tensor& tensor) {
  if (tensor.rank < 0 || tensor.rank > kMaxRank) Fail(tensor.rank, " is not a valid rank");
  return std::span(tensor.shape).first(tensor.rank);
}

Tensor View(const weft_tensor& tensor) {
  const DType dtype = TypeOf(tensor);
  const std::span<const int64_t> shape = ShapeOf(tensor);
  const size_t bytes = CheckedByteSize(dtype, shape);
  if (bytes > 0) RequireNonNull(tensor.data, "its data");
  if (bytes > tensor.size) Fail("its shape takes ", bytes, " bytes, but its size is ", tensor.size);
  if (reinterpret_cast<uintptr_t>(tensor.data) % ByteWidth(dtype) != 0) {
    Fail("its data is not aligned for ", dtype);
  }
  return {dtype, {shape.begin(), shape.end()}, {tensor.data, [](void*) {}}};
}

void RequireTensors(const weft_tensor* tensors, size_t count, const std::vector<weft_port>& ports,
                    std::string_view what) {
  if (count != ports.size()) Fail("got ", count, " ", what, ", but the model has ", ports.size());
  if (count > 0) RequireNonNull(tensors, what);
}

// Those that are to come from `state` are None.
std::vector<HostValue> ViewInputs(const weft_model& model, const weft_tensor* inputs, size_t count,
                                  const State* state = nullptr) {
  RequireTensors(inputs, count, model.inputs, "inputs");
  std::vector<HostValue> values(count);
  for (size_t i = 0; i < count; ++i) {
    if (state != nullptr && inputs[i].type == 0 && state->BindsInput(static_cast<int>(i))) continue;
    try {
      values[i] = View(inputs[i]);
    } catch (const Error& error) {
      FailAs(error.kind(), "input '", model.inputs[i].name, "': ", error.what());
    }
  }
  return values;
}

// Passes over the results that are None. Fails with kOutOfRange if a buffer is too small, and
// cannot be replaced.
absl::Status Deliver(std::span<const weft_port> ports, std::span<const HostValue> results,
                     weft_tensor* outputs, weft_allocator allocate, void* context) {
  absl::Status status;
  for (size_t i = 0; i < results.size(); ++i) {
    if (std::holds_alternative<None>(results[i])) continue;
    const auto& result = std::get<Tensor>(results[i]);
    weft_tensor& output = outputs[i];
    output.type = static_cast<int32_t>(result.dtype());
    output.rank = result.rank();
    std::ranges::copy(result.shape(), output.shape);
    const size_t needed = result.byte_size();
    const size_t available = output.data == nullptr ? 0 : output.size;
    if (needed <= available) continue;
    const std::string need =
        absl::StrCat("output '", ports[i].name, "' takes ", needed, " bytes, but ");
    if (allocate == nullptr) {
      status.Update(absl::OutOfRangeError(absl::StrCat(need, "its buffer has ", available)));
    } else if (void* data = allocate(context, i, needed)) {
      output.data = data;
      output.size = needed;
    } else {
      status.Update(absl::ResourceExhaustedError(need + "the allocator gave none"));
    }
  }
  for (size_t i = 0; status.ok() && i < results.size(); ++i) {
    if (const auto* result = std::get_if<Tensor>(&results[i])) {
      std::ranges::copy(result->bytes(), static_cast<char*>(outputs[i].data));
    }
  }
  return status;
}

// `body` throws Error, or returns a status that no Error stands for.
template <typename Body>
weft_status ReportEither(const Body& body) {
  absl::Status returned;
  const absl::Status thrown = Catch([&] { returned = body(); });
  return Report(thrown.ok() ? returned : thrown);
}

}  // namespace
}  // namespace weft::vm

namespace vm = weft::vm;

const char* weft_version() { return WEFT_VERSION; }

const char* weft_last_error() { return vm::last_error.c_str(); }

weft_status weft_load_file(const char* path, const weft_options* options, weft_model** model) {
  return vm::Load(options, model, [&](const vm::LoadOptions& how) {
    vm::RequireNonNull(path, "path");
    return vm::Executable::LoadFile(path, how);
  });
}

weft_status weft_load_bytes(const void* bytes, size_t size, const weft_options* options,
                            weft_model** model) {
  return vm::Load(options, model, [&](const vm::LoadOptions& how) {
    vm::RequireNonNull(bytes, "bytes");
    return vm::Executable::Load({static_cast<const char*>(bytes), size}, how);
  });
}

void weft_free(weft_model* model) { delete model; }

size_t weft_input_count(const weft_model* model) { return model ? model->inputs.size() : 0; }

size_t weft_output_count(const weft_model* model) { return model ? model->outputs.size() : 0; }

const weft_port* weft_input(const weft_model* model, size_t index) {
  return index < weft_input_count(model) ? &model->inputs[index] : nullptr;
}

const weft_port* weft_output(const weft_model* model, size_t index) {
  return index < weft_output_count(model) ? &model->outputs[index] : nullptr;
}

size_t weft_byte_size(const weft_tensor* tensor) {
  const auto measure = [&] {
    vm::RequireNonNull(tensor, "tensor");
    return weft::CheckedByteSize(vm::TypeOf(*tensor), vm::ShapeOf(*tensor));
  };
  return weft::Catch(measure).value_or(0);
}

weft_status weft_run(const weft_model* model, const weft_tensor* inputs, size_t input_count,
                     weft_tensor* outputs, size_t output_count) {
  return weft_run_with_allocator(model, inputs, input_count, outputs, output_count, nullptr,
                                 nullptr);
}

weft_status weft_run_with_allocator(const weft_model* model, const weft_tensor* inputs,
                                    size_t input_count, weft_tensor* outputs, size_t output_count,
                                    weft_allocator allocate, void* context) {
  return vm::ReportEither([&] {
    vm::RequireNonNull(model, "model");
    const std::vector<weft::HostValue> values = vm::ViewInputs(*model, inputs, input_count);
    vm::RequireTensors(outputs, output_count, model->outputs, "outputs");
    return vm::Deliver(model->outputs, weft::OrFail(model->executable->Call(values, model->call)),
                       outputs, allocate, context);
  });
}

weft_status weft_state_create(const weft_model* model, const weft_binding* bindings, size_t count,
                              weft_state** state) {
  return vm::Report(weft::Catch([&] {
    vm::RequireNonNull(state, "state");
    *state = nullptr;
    vm::RequireNonNull(model, "model");
    if (count > 0) vm::RequireNonNull(bindings, "bindings");
    std::vector<vm::Binding> names;
    for (const auto& [output, input] : std::span(bindings, count)) {
      vm::RequireNonNull(output, "a binding's output");
      vm::RequireNonNull(input, "a binding's input");
      names.push_back({output, input});
    }
    const vm::Executable& executable = *model->executable;
    const vm::Signature& signature =
        *weft::OrFail(vm::FindSignature(executable, model->call.function));
    const auto call = std::bind_front(&vm::Executable::Call, &executable);
    *state = new weft_state{*model, weft::OrFail(vm::State::Create(signature, call, names))};
  }));
}

void weft_state_free(weft_state* state) { delete state; }

weft_status weft_state_run(weft_state* state, const weft_tensor* inputs, size_t input_count,
                           weft_tensor* outputs, size_t output_count, weft_allocator allocate,
                           void* context) {
  return vm::ReportEither([&] {
    vm::RequireNonNull(state, "state");
    const weft_model& model = state->model;
    auto values = vm::ViewInputs(model, inputs, input_count, state->state.get());
    vm::RequireTensors(outputs, output_count, model.outputs, "outputs");
    const auto deliver = [&](const std::vector<weft::HostValue>& results) {
      return vm::Deliver(model.outputs, results, outputs, allocate, context);
    };
    return state->state->Call(std::move(values), model.call, deliver).status();
  });
}

weft_status weft_state_read(weft_state* state, size_t index, weft_tensor* output) {
  return vm::ReportEither([&] {
    vm::RequireNonNull(state, "state");
    vm::RequireNonNull(output, "output");
    const std::span ports = state->model.outputs;
    if (index >= ports.size()) weft::Fail("there is no output ", index);
    const weft::HostValue value = weft::OrFail(state->state->Read(static_cast<int>(index)));
    return vm::Deliver(ports.subspan(index), {&value, 1}, output, nullptr, nullptr);
  });
}

weft_status weft_state_reset(weft_state* state) {
  return vm::ReportEither([&] {
    vm::RequireNonNull(state, "state");
    return state->state->Reset();
  });
}
