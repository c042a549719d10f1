#include "vm/c_api/weft.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/status.h"
#include "base/tensor.h"
#include "vm/executable.h"

struct weft_model {
  std::unique_ptr<weft::vm::Executable> executable;
  weft::vm::CallOptions call;
  std::deque<std::vector<int64_t>> shapes;  // The ports point into these.
  std::vector<weft_port> inputs;
  std::vector<weft_port> outputs;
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

std::vector<HostValue> Call(const weft_model& model, std::span<const weft_tensor> inputs) {
  std::vector<HostValue> values;
  values.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    try {
      values.emplace_back(View(inputs[i]));
    } catch (const Error& error) {
      FailAs(error.kind(), "input '", model.inputs[i].name, "': ", error.what());
    }
  }
  return OrFail(model.executable->Call(values, model.call));
}

// Fails with kOutOfRange if a buffer is too small, and cannot be replaced.
absl::Status Deliver(const weft_model& model, const std::vector<HostValue>& results,
                     std::span<weft_tensor> outputs, weft_allocator allocate, void* context) {
  absl::Status status;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& result = std::get<Tensor>(results[i]);
    weft_tensor& output = outputs[i];
    output.type = static_cast<int32_t>(result.dtype());
    output.rank = result.rank();
    std::ranges::copy(result.shape(), output.shape);
    const size_t needed = result.byte_size();
    const size_t available = output.data == nullptr ? 0 : output.size;
    if (needed <= available) continue;
    const std::string need =
        absl::StrCat("output '", model.outputs[i].name, "' takes ", needed, " bytes, but ");
    if (allocate == nullptr) {
      status.Update(absl::OutOfRangeError(absl::StrCat(need, "its buffer has ", available)));
    } else if (void* data = allocate(context, i, needed)) {
      output.data = data;
      output.size = needed;
    } else {
      status.Update(absl::ResourceExhaustedError(need + "the allocator gave none"));
    }
  }
  for (size_t i = 0; status.ok() && i < outputs.size(); ++i) {
    std::ranges::copy(std::get<Tensor>(results[i]).bytes(), static_cast<char*>(outputs[i].data));
  }
  return status;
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
  absl::Status delivery;
  const absl::Status call = weft::Catch([&] {
    vm::RequireNonNull(model, "model");
    vm::RequireTensors(inputs, input_count, model->inputs, "inputs");
    vm::RequireTensors(outputs, output_count, model->outputs, "outputs");
    delivery = vm::Deliver(*model, vm::Call(*model, {inputs, input_count}), {outputs, output_count},
                           allocate, context);
  });
  return vm::Report(call.ok() ? delivery : call);
}
