"""Python functions that models call."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from weft import _native
from weft._errors import InvalidArgument
from weft._types import numpy_type, onnx_type

# A dimension is a size, a str that stands for a dynamic size of an input, or None for any size.
TensorType: TypeAlias = tuple[DTypeLike, Sequence[int | str | None]]


def register_function(name: str, function: Callable[..., Any]) -> None:
    """Serves `host name(...)` in IR text. It returns an array, a tuple of arrays, or None."""

    def call(*arguments: Any) -> list[np.ndarray]:
        results = function(*arguments)
        if results is None:
            return []
        return [np.asarray(r) for r in (results if isinstance(results, tuple) else (results,))]

    _native.register_function(name, call)


def _like_first_input(*inputs: TensorType | None) -> list[TensorType]:
    if not inputs or inputs[0] is None:
        raise InvalidArgument("an operator whose first input is no tensor needs result_types")
    return [inputs[0]]


def register_operator(
    name: str,
    function: Callable[..., Any],
    *,
    result_types: Callable[..., Sequence[TensorType]] = _like_first_input,
    attributes: Sequence[str] = (),
    pure: bool = True,
) -> None:
    """Defines an ONNX operator that Weft lacks, for later sessions.

    Args:
        name: With its domain in front, as in "com.example.Scale".
        function: Takes the inputs, and as keywords the attributes that the node has.
        result_types: Takes a (dtype, shape) for each input, and returns one for each output.
        attributes: The names that a node may have.
        pure: Whether a call may be left out if nothing uses its results.
    """
    names = list(attributes)

    def call(*arguments: Any) -> Any:
        count = len(arguments) - len(names)
        given = zip(names, arguments[count:], strict=True)
        keywords = {key: value.tolist() for key, value in given if value is not None}
        return function(*arguments[:count], **keywords)

    def infer(inputs: "list[_native._Type | None]") -> "list[_native._Type]":
        types = result_types(*[(numpy_type(t[0]), t[1]) if t else None for t in inputs])
        return [(onnx_type(np.dtype(dtype)), list(shape)) for dtype, shape in types]

    register_function(name, call)
    _native.register_operator(name, names, infer, pure)
