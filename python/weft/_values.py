"""OrtValue and IOBinding."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from weft import _native
from weft._errors import InvalidArgument, Unsupported
from weft._native import GpuTensor
from weft._options import RunOptions
from weft._types import numpy_type, onnx_type, type_string


def _checked_device(device_type: str, device_id: int) -> str:
    exists = device_type in ("cpu", "cuda-sim") or (device_type == "cuda" and _native.has_gpu())
    if not exists:
        raise Unsupported(f"this machine has no device '{device_type}'")
    if device_id != 0 and device_type != "cpu":
        raise Unsupported("Weft uses the first GPU; choose it with CUDA_VISIBLE_DEVICES")
    return device_type


def _view_memory(
    device: str, element_type: DTypeLike | int, shape: Sequence[int], address: int
) -> np.ndarray | GpuTensor:
    dtype = numpy_type(element_type)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or min(shape, default=0) < 0 or (size and not address):
        raise InvalidArgument(f"cannot view {dtype}{list(shape)} at the address {address}")
    if device != "cpu":
        return GpuTensor(device, onnx_type(dtype), list(shape), address)
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtValue:
    """A tensor, a sequence of them, or an empty optional."""

    def __init__(self, value: np.ndarray | GpuTensor | list[np.ndarray] | None):
        self._value = value

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: np.ndarray, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the CPU it shares a contiguous array's memory."""
        array = np.asarray(numpy_obj, order="C")
        if _checked_device(device_type, device_id) == "cpu":
            return OrtValue(array)
        tensor = GpuTensor(device_type, onnx_type(array.dtype), list(array.shape))
        tensor.copy_from(array)
        return OrtValue(tensor)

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
        zeros = np.zeros(shape, numpy_type(element_type))
        return OrtValue.ortvalue_from_numpy(zeros, device_type, device_id)

    @staticmethod
    def from_dlpack(data: Any) -> "OrtValue":
        if on_gpu := GpuTensor.from_dlpack(data):
            return OrtValue(on_gpu)
        return OrtValue.ortvalue_from_numpy(np.from_dlpack(data))

    def _tensor(self) -> np.ndarray | GpuTensor:
        if not isinstance(self._value, np.ndarray | GpuTensor):
            raise InvalidArgument("the value is not a tensor")
        return self._value

    def numpy(self) -> np.ndarray:
        tensor = self._tensor()
        return tensor.numpy() if isinstance(tensor, GpuTensor) else tensor

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor().__dlpack_device__()

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        own = self._tensor()
        if isinstance(own, GpuTensor):
            own.copy_from(data._value if isinstance(data, OrtValue) else data)
            return
        source = np.asarray(data)
        if source.dtype != own.dtype or source.shape != own.shape:
            raise InvalidArgument(
                f"cannot write {source.dtype}{list(source.shape)} to {own.dtype}{list(own.shape)}"
            )
        own[...] = source

    def data_ptr(self) -> int:
        tensor = self._tensor()
        return tensor.address if isinstance(tensor, GpuTensor) else tensor.ctypes.data

    def device_name(self) -> str:
        return self._value.device if isinstance(self._value, GpuTensor) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        if isinstance(self._value, list) and self._value:
            return onnx_type(self._value[0].dtype)
        tensor = self._tensor()
        return tensor.element_type if isinstance(tensor, GpuTensor) else onnx_type(tensor.dtype)

    def data_type(self) -> str:
        return type_string(self.element_type(), self.is_tensor_sequence())

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | GpuTensor)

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
        device = _checked_device(device_type, device_id)
        self._inputs[name] = _view_memory(device, element_type, shape, buffer_ptr)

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
        device = _checked_device(device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = device
        elif element_type is None or shape is None:
            raise InvalidArgument(f"output '{name}': a buffer needs an element type and a shape")
        else:
            self._outputs[name] = OrtValue(_view_memory(device, element_type, shape, buffer_ptr))

    def get_outputs(self) -> list[OrtValue]:
        """The results of the last call, in the order in which they were bound."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        values = [result._value for result in self._results]
        return [x.numpy() if isinstance(x, GpuTensor) else copy.deepcopy(x) for x in values]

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
        devices = [x if isinstance(x, str) else x.device_name() for x in self._outputs.values()]
        run = session.run if set(devices) == {"cpu"} else session.run_on_device
        results = map(OrtValue, run(self._outputs, self._inputs, run_options))
        self._results = []
        for (name, place), result in zip(self._outputs.items(), results, strict=True):
            try:
                self._results.append(_deliver(result, place))
            except InvalidArgument as error:
                raise InvalidArgument(f"output '{name}': {error}") from None


def _deliver(result: OrtValue, place: OrtValue | str) -> OrtValue:
    if isinstance(place, OrtValue):
        place.update_inplace(result)
        return place
    if result.device_name() == place or not result.is_tensor():
        return result
    return OrtValue.ortvalue_from_numpy(result.numpy(), place)
