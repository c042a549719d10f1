"""OrtValue and IOBinding. Values stay in host memory, whichever device they name."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from weft import _native
from weft._errors import InvalidArgument, Unsupported
from weft._options import RunOptions
from weft._types import numpy_type, onnx_type, type_string

# What data_ptr() has given out for values that name the GPU, which programs bind as such.
_host_addresses_of_gpu_values: "WeakValueDictionary[int, OrtValue]" = WeakValueDictionary()


def _checked_device(device_type: str) -> str:
    if device_type != "cpu" and not (device_type == "cuda" and _native.has_gpu()):
        raise Unsupported(f"this machine has no device '{device_type}'")
    return device_type


def _view_memory(
    device_type: str, element_type: DTypeLike | int, shape: Sequence[int], address: int
) -> np.ndarray:
    if device_type != "cpu" and address not in _host_addresses_of_gpu_values:
        raise Unsupported(f"only host memory can be bound by its address, not '{device_type}'")
    dtype = numpy_type(element_type)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or min(shape, default=0) < 0 or (size and not address):
        raise InvalidArgument(f"cannot view {dtype}{list(shape)} at the address {address}")
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)


class OrtValue:
    """A tensor, a sequence of them, or an empty optional."""

    def __init__(self, value: np.ndarray | list[np.ndarray] | None, device_type: str = "cpu"):
        self._value = value
        self._device = _checked_device(device_type)

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: np.ndarray, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the CPU it shares a contiguous array's memory."""
        array = np.asarray(numpy_obj, order="C")
        return OrtValue(array if device_type == "cpu" else array.copy(), device_type)

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: np.ndarray, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits for elements of another type of the same width."""
        dtype = numpy_type(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InvalidArgument(f"cannot view {data.dtype} as {dtype}: their widths differ")
        return OrtValue.ortvalue_from_numpy(data.view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        return OrtValue(np.zeros(shape, numpy_type(element_type)), device_type)

    @staticmethod
    def from_dlpack(data: Any) -> "OrtValue":
        return OrtValue.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> np.ndarray:
        if not isinstance(self._value, np.ndarray):
            raise InvalidArgument("the value is not a tensor")
        return self._value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self.numpy().astype(dtype or self.numpy().dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        source, own = np.asarray(data), self.numpy()
        if source.dtype != own.dtype or source.shape != own.shape:
            raise InvalidArgument(
                f"cannot write {source.dtype}{list(source.shape)} to {own.dtype}{list(own.shape)}"
            )
        own[...] = source

    def data_ptr(self) -> int:
        address = self.numpy().ctypes.data
        if self._device != "cpu":
            _host_addresses_of_gpu_values[address] = self
        return address

    def device_name(self) -> str:
        return self._device

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        if isinstance(self._value, list) and self._value:
            return onnx_type(self._value[0].dtype)
        return onnx_type(self.numpy().dtype)

    def data_type(self) -> str:
        return type_string(self.element_type(), self.is_tensor_sequence())

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False


class IOBinding:
    """Inputs and outputs that stay bound from one call of a session to the next."""

    def __init__(self, session: _native.Session) -> None:
        self._inputs: dict[str, Any] = {}
        # The caller's value to fill, or the device for a new one.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue._value

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _view_memory(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._outputs[name] = _checked_device(device_type)
        elif element_type is None or shape is None:
            raise InvalidArgument(f"output '{name}': a buffer needs an element type and a shape")
        else:
            view = _view_memory(device_type, element_type, shape, buffer_ptr)
            self._outputs[name] = OrtValue(view)

    def get_outputs(self) -> list[OrtValue]:
        """The results of the last call, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(result._value) for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for."""

    def _run(self, session: _native.Session, run_options: RunOptions | None) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound")
        values = session.run(self._outputs, self._inputs, run_options)
        self._results = []
        for (name, place), value in zip(self._outputs.items(), values, strict=True):
            if isinstance(place, str):
                self._results.append(OrtValue(value, place))
                continue
            try:
                place.update_inplace(value)
            except InvalidArgument as error:
                raise InvalidArgument(f"output '{name}': {error}") from None
            self._results.append(place)
