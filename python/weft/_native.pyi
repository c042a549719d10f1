from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from weft._options import RunOptions

# Name, ONNX's number of the element type, shape, whether a sequence, whether optional.
_Port: TypeAlias = tuple[str, int, list[int | str], bool, bool]
# Kernel, source nodes, nanoseconds since the call began, nanoseconds taken.
_Launch: TypeAlias = tuple[str, list[str], int, int]
# ONNX's number of the element type, and a shape.
_Type: TypeAlias = tuple[int, list[int | str | None]]

__version__: str

def has_gpu() -> bool: ...
def has_external_data(path: bytes) -> bool: ...
def register_function(name: str, function: Callable[..., list[np.ndarray]], /) -> None: ...
def register_operator(
    name: str,
    attributes: list[str],
    infer: Callable[[list[_Type | None]], list[_Type]],
    pure: bool,
    /,
) -> None: ...

class GpuTensor:
    """A contiguous tensor on a GPU. Other libraries take it through DLPack, without a copy."""

    def __init__(
        self, device: str, element_type: int, shape: list[int], address: int | None = None
    ) -> None: ...
    @staticmethod
    def from_dlpack(value: object) -> GpuTensor | None: ...
    @property
    def device(self) -> str: ...
    @property
    def element_type(self) -> int: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def address(self) -> int: ...
    def copy_from(self, source: object) -> None: ...
    def numpy(self) -> np.ndarray: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

class _Callable:
    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]: ...
    def run_on_device(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]: ...

class State(_Callable):
    """A series of calls, in which some outputs are the next call's inputs."""

    def read(self, output_name: str) -> Any: ...
    def reset(self) -> None: ...

class Session(_Callable):
    # Each call appends its start time and its launches, unless this is None.
    _profile: list[tuple[int, list[_Launch]]] | None

    def new_state(self, bindings: Mapping[str, str]) -> State: ...
    @property
    def target(self) -> str: ...
    def _load(
        self,
        source: str | bytes,
        target: str,
        threads: int,
        optimization_level: int,
        exact_math: bool,
        dimensions: dict[str, int],
        seed: int | None,
    ) -> None: ...
    def _inputs(self) -> list[_Port]: ...
    def _outputs(self) -> list[_Port]: ...
    def _overridable_inputs(self) -> list[_Port]: ...
    def _metadata(self) -> dict[str, str]: ...
