#include "python/gpu_tensors.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "nanobind/ndarray.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/vector.h"
#include "python/arrays.h"
#include "vm/cuda/transfer.h"

namespace weft::python {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;
using Code = nb::dlpack::dtype_code;

constexpr int kLegacyDefaultStream = 1;  // As DLPack numbers it.
constexpr DType kDlpackTypes[] = {DType::kF64, DType::kF32, DType::kF16, DType::kBF16, DType::kI64,
                                  DType::kI32, DType::kI16, DType::kI8,  DType::kU64,  DType::kU32,
                                  DType::kU16, DType::kU8,  DType::kBool};

nb::dlpack::dtype DlpackType(DType dtype) {
  if (std::ranges::count(kDlpackTypes, dtype) == 0) Unsupported("DLPack has no type for ", dtype);
  const Code code = dtype == DType::kBool   ? Code::Bool
                    : dtype == DType::kBF16 ? Code::Bfloat
                    : IsFloat(dtype)        ? Code::Float
                    : IsSigned(dtype)       ? Code::Int
                                            : Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * ByteWidth(dtype)), 1};
}

// The simulator's memory is the host's.
int DlpackDevice(const Tensor& tensor) {
  return tensor.residence() == Residence::kGpu ? nb::device::cuda::value : nb::device::cpu::value;
}

Residence ResidenceOf(const std::string& device) {
  return device == "cuda" ? Residence::kGpu : Residence::kSimulatedGpu;
}

Tensor Import(nb::handle value) {
  using Array = nb::ndarray<nb::ro, nb::c_contig>;
  // Calls wait for that stream, so the producer's work is then done.
  const nb::object capsule = value.attr("__dlpack__")("stream"_a = kLegacyDefaultStream);
  const auto array = std::make_shared<Array>();
  if (!nb::try_cast(capsule, *array, /*convert=*/false)) Fail("on a GPU it must be contiguous");
  if (array->device_id() != 0) Unsupported("it must be on the first GPU");
  const DType* dtype = std::ranges::find(kDlpackTypes, array->dtype(), DlpackType);
  if (dtype == std::end(kDlpackTypes)) Unsupported("its element type cannot pass through DLPack");
  return {*dtype,
          {array->shape_ptr(), array->shape_ptr() + array->ndim()},
          {array, const_cast<void*>(array->data())},
          Residence::kGpu};
}

nb::object Export(nb::pointer_and_handle<Tensor> self, const nb::kwargs& options) {
  const Tensor& tensor = *self.p;
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  nb::ndarray<nb::array_api> array(tensor.data(), shape.size(), shape.data(), self.h, nullptr,
                                   DlpackType(tensor.dtype()), DlpackDevice(tensor));
  // No work is pending on it, so the consumer's stream has nothing to wait for.
  options.attr("pop")("stream", nb::none());
  return array.cast(nb::rv_policy::reference).attr("__dlpack__")(**options);
}

Tensor Create(const std::string& device, int element_type, std::vector<int64_t> shape,
              std::optional<uintptr_t> address) {
  const auto dtype = static_cast<DType>(element_type);
  if (!address) return vm::cuda::AllocateIn(ResidenceOf(device), dtype, std::move(shape));
  CheckedByteSize(dtype, shape);
  return {dtype,
          std::move(shape),
          {std::shared_ptr<void>(), reinterpret_cast<void*>(*address)},
          ResidenceOf(device)};
}

void CopyFrom(const Tensor& self, nb::handle source) {
  Borrowed borrowed;
  const HostValue value = FromPython(source, {.name = "source", .dtype = self.dtype()}, borrowed);
  if (!std::holds_alternative<Tensor>(value)) Fail("the source must be a tensor");
  const nb::gil_scoped_release released;
  vm::cuda::CopyElements(std::get<Tensor>(value), self);
}

nb::object ToNumpy(const Tensor& self) {
  const Tensor on_host = Tensor::Uninitialized(self.dtype(), self.shape());
  {
    const nb::gil_scoped_release released;
    vm::cuda::CopyElements(self, on_host);
  }
  return ToPython(on_host);
}

}  // namespace

void DefineGpuTensor(nb::module_& module) {
  using Self = const Tensor&;
  nb::class_<Tensor>(module, "GpuTensor")
      .def(nb::new_(&Create), "device"_a, "element_type"_a, "shape"_a, "address"_a = nb::none())
      .def_static("from_dlpack", AsGpuTensor)
      .def_prop_ro(
          "device",
          [](Self self) { return self.residence() == Residence::kGpu ? "cuda" : "cuda-sim"; })
      .def_prop_ro("element_type", [](Self self) { return static_cast<int>(self.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("nbytes", &Tensor::byte_size)
      .def_prop_ro("address", [](Self self) { return reinterpret_cast<uintptr_t>(self.data()); })
      .def("copy_from", CopyFrom)
      .def("numpy", ToNumpy)
      .def("__dlpack__", Export)
      .def("__dlpack_device__", [](Self self) { return nb::make_tuple(DlpackDevice(self), 0); });
}

std::optional<Tensor> AsGpuTensor(nb::handle value) {
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  const bool is_on_gpu =
      nb::hasattr(value, "__dlpack_device__") &&
      nb::cast<int>(nb::int_(value.attr("__dlpack_device__")()[0])) == nb::device::cuda::value;
  if (!is_on_gpu) return std::nullopt;
  return Import(value);
}

}  // namespace weft::python
