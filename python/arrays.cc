#include "python/arrays.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "base/error.h"
#include "python/gpu_tensors.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include "numpy/arrayobject.h"

namespace weft::python {
namespace {

namespace nb = nanobind;

struct ElementType {
  DType dtype;
  int number;                  // NumPy's, or NPY_NOTYPE for a type of ml_dtypes.
  const char* name = nullptr;  // In ml_dtypes.
};

constexpr ElementType kElementTypes[] = {
    {DType::kF32, NPY_FLOAT},
    {DType::kI64, NPY_LONG},
    {DType::kI32, NPY_INT},
    {DType::kBool, NPY_BOOL},
    {DType::kF16, NPY_HALF},
    {DType::kF64, NPY_DOUBLE},
    {DType::kI8, NPY_BYTE},
    {DType::kI16, NPY_SHORT},
    {DType::kI64, NPY_LONGLONG},
    {DType::kU8, NPY_UBYTE},
    {DType::kU16, NPY_USHORT},
    {DType::kU32, NPY_UINT},
    {DType::kU64, NPY_ULONG},
    {DType::kU64, NPY_ULONGLONG},
    {DType::kString, NPY_OBJECT},
    {DType::kString, NPY_STRING},
    {DType::kString, NPY_UNICODE},
    {DType::kString, NPY_VSTRING},
    {DType::kBF16, NPY_NOTYPE, "bfloat16"},
    {DType::kF8E4M3FN, NPY_NOTYPE, "float8_e4m3fn"},
    {DType::kF8E4M3FNUZ, NPY_NOTYPE, "float8_e4m3fnuz"},
    {DType::kF8E5M2, NPY_NOTYPE, "float8_e5m2"},
    {DType::kF8E5M2FNUZ, NPY_NOTYPE, "float8_e5m2fnuz"},
    {DType::kF8E8M0, NPY_NOTYPE, "float8_e8m0fnu"},
    {DType::kF4E2M1, NPY_NOTYPE, "float4_e2m1fn"},
    {DType::kI4, NPY_NOTYPE, "int4"},
    {DType::kU4, NPY_NOTYPE, "uint4"},
    {DType::kI2, NPY_NOTYPE, "int2"},
    {DType::kU2, NPY_NOTYPE, "uint2"},
};

// Bytes that are not UTF-8 survive the way through a str and back.
constexpr const char* kUnicodeErrors = "surrogateescape";

nb::object Checked(void* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// A new reference, which NumPy's constructors steal.
PyArray_Descr* NewDescriptor(DType dtype) {
  const ElementType& type = *std::ranges::find(kElementTypes, dtype, &ElementType::dtype);
  if (type.name == nullptr) return PyArray_DescrFromType(type.number);
  const nb::object scalar_type = nb::module_::import_("ml_dtypes").attr(type.name);
  PyArray_Descr* descriptor = nullptr;
  if (PyArray_DescrConverter(scalar_type.ptr(), &descriptor) == 0) throw nb::python_error();
  return descriptor;
}

DType DTypeOf(nb::handle array) {
  const auto* type =
      std::ranges::find(kElementTypes, PyArray_TYPE(AsArray(array)), &ElementType::number);
  if (type != std::end(kElementTypes)) return type->dtype;
  const nb::str name(array.attr("dtype").attr("name"));
  for (const ElementType& extension : kElementTypes) {
    if (extension.name != nullptr && std::string_view(extension.name) == name.c_str())
      return extension.dtype;
  }
  Fail("Weft has no element type for NumPy's ", name.c_str());
}

// Copies only if `value` is not an array of that type and layout. A null `descriptor` keeps the
// type.
nb::object DenseArray(nb::handle value, PyArray_Descr* descriptor = nullptr) {
  constexpr int kFlags = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED | NPY_ARRAY_FORCECAST;
  return Checked(PyArray_CheckFromAny(value.ptr(), descriptor, 0, 0, kFlags, nullptr));
}

// Python's numbers have no width, so they take the model's. Only floats may change on the way.
nb::object ArrayOfLiterals(nb::handle value, DType dtype) {
  if (dtype == DType::kString) return DenseArray(value, NewDescriptor(dtype));
  nb::object natural = DenseArray(value);
  if (!PyArray_ISNUMBER(AsArray(natural)) || PyArray_ISCOMPLEX(AsArray(natural))) return natural;
  nb::object converted = DenseArray(natural, NewDescriptor(dtype));
  if (!IsFloat(dtype) && !nb::bool_(converted.attr("__eq__")(natural).attr("all")())) {
    Fail("it has a number that is not a value of ", dtype);
  }
  return converted;
}

std::string BytesOf(nb::handle element) {
  if (element.is_valid() && PyUnicode_Check(element.ptr())) {
    return BytesOf(Checked(PyUnicode_AsEncodedString(element.ptr(), "utf-8", kUnicodeErrors)));
  }
  if (!element.is_valid() || !PyBytes_Check(element.ptr())) {
    Fail("an array of objects must hold only str or bytes");
  }
  const auto bytes = nb::borrow<nb::bytes>(element);
  return {bytes.c_str(), bytes.size()};
}

Tensor StringsOf(nb::handle array, std::vector<int64_t> shape) {
  const nb::object objects = DenseArray(array, NewDescriptor(DType::kString));
  Tensor strings = Tensor::Uninitialized(DType::kString, std::move(shape));
  std::transform(static_cast<PyObject**>(PyArray_DATA(AsArray(objects))),
                 static_cast<PyObject**>(PyArray_DATA(AsArray(objects))) + strings.size(),
                 strings.data<std::string>(), BytesOf);
  return strings;
}

// ml_dtypes ignores the bits of a byte above a narrow element. Tensors extend the element there.
Tensor ExtendNarrowElements(const Tensor& narrow) {
  Tensor extended = Tensor::Uninitialized(narrow.dtype(), narrow.shape());
  const int spare = 8 - BitWidth(narrow.dtype());
  const bool is_signed = IsSigned(narrow.dtype());
  std::ranges::transform(narrow.bytes(), extended.data<char>(), [&](char byte) {
    const auto top = static_cast<uint8_t>(static_cast<uint8_t>(byte) << spare);
    return static_cast<char>(is_signed ? static_cast<int8_t>(top) >> spare : top >> spare);
  });
  return extended;
}

bool IsNarrow(DType dtype) { return dtype != DType::kBool && BitWidth(dtype) < 8; }

bool IsList(nb::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

nb::object ArrayOf(nb::handle value, const vm::Port& port) {
  PyObject* object = value.ptr();
  if (PyArray_Check(object)) {
    return PyArray_ISCARRAY_RO(AsArray(value)) ? nb::borrow(value) : DenseArray(value);
  }
  const bool is_literal = IsList(value) || PyLong_Check(object) || PyFloat_CheckExact(object);
  return is_literal ? ArrayOfLiterals(value, port.dtype) : DenseArray(value);
}

Tensor TensorOf(nb::handle value, const vm::Port& port, Borrowed& borrowed) {
  if (!PyArray_Check(value.ptr())) {
    if (std::optional<Tensor> on_gpu = AsGpuTensor(value)) return *std::move(on_gpu);
  }
  const nb::object& array = borrowed.emplace_back(ArrayOf(value, port));
  const DType dtype = DTypeOf(array);
  const npy_intp* extents = PyArray_DIMS(AsArray(array));
  std::vector<int64_t> shape(extents, extents + PyArray_NDIM(AsArray(array)));
  if (dtype == DType::kString) return StringsOf(array, std::move(shape));
  // A pointer without an owner costs no allocation, and the VM copies what it does not own alone.
  Tensor view(dtype, std::move(shape), {std::shared_ptr<void>(), PyArray_DATA(AsArray(array))});
  if (IsNarrow(dtype)) return ExtendNarrowElements(view);
  return view;
}

// Allocates the elements if `data` is null.
nb::object NewArray(const Tensor& like, void* data) {
  return Checked(PyArray_NewFromDescr(&PyArray_Type, NewDescriptor(like.dtype()), like.rank(),
                                      like.shape().data(), nullptr, data,
                                      data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object ArrayOfStrings(const Tensor& strings) {
  nb::object array = NewArray(strings, nullptr);
  std::transform(
      strings.data<std::string>(), strings.data<std::string>() + strings.size(),
      static_cast<PyObject**>(PyArray_DATA(AsArray(array))), [](const std::string& text) {
        return Checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), kUnicodeErrors))
            .release()
            .ptr();
      });
  return array;
}

nb::object ToArray(const Tensor& tensor) {
  if (tensor.residence() != Residence::kHost) return nb::cast(tensor);
  if (tensor.dtype() == DType::kString) return ArrayOfStrings(tensor);
  if (IsNarrow(tensor.dtype())) {
    const int mask = (1 << BitWidth(tensor.dtype())) - 1;
    for (uint8_t& byte : std::span(tensor.data<uint8_t>(), tensor.size())) byte &= mask;
  }
  nb::object array = NewArray(tensor, tensor.data());
  using Storage = std::shared_ptr<void>;
  nb::capsule owner(new Storage(tensor.storage()),
                    [](void* storage) noexcept { delete static_cast<Storage*>(storage); });
  if (PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) != 0) throw nb::python_error();
  return array;
}

HostValue ValueOf(nb::handle value, const vm::Port& port, Borrowed& borrowed) {
  if (value.is_none()) return None{};
  if (!port.is_sequence || !IsList(value)) return TensorOf(value, port, borrowed);
  Sequence sequence;
  for (nb::handle element : value) sequence.elements.push_back(TensorOf(element, port, borrowed));
  return sequence;
}

}  // namespace

void ImportNumpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

HostValue FromPython(nb::handle value, const vm::Port& port, Borrowed& borrowed) {
  const auto refuse = [&](const char* cause) {
    return Error(Error::Kind::kInvalid, absl::StrCat("input '", port.name, "': ", cause));
  };
  try {
    return ValueOf(value, port, borrowed);
  } catch (const Error& error) {
    throw refuse(error.what());
  } catch (const nb::python_error& error) {
    // NumPy's words for a ragged list.
    if (!error.matches(PyExc_ValueError)) throw;
    throw refuse(nb::str(error.value()).c_str());
  }
}

nb::object ToPython(const HostValue& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return ToArray(*tensor);
  const auto* sequence = std::get_if<Sequence>(&value);
  if (sequence == nullptr) return nb::none();
  nb::list arrays;
  for (const Tensor& element : sequence->elements) arrays.append(ToArray(element));
  return std::move(arrays);
}

}  // namespace weft::python
