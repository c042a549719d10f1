"""Element types, and descriptions of a model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from weft._errors import InvalidArgument

# By ONNX's number: its name there, and in NumPy or ml_dtypes.
_ELEMENT_TYPES = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    8: ("string", "object"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
}
_NUMBERS = {numpy_name: number for number, (_, numpy_name) in _ELEMENT_TYPES.items()}


def numpy_type(element_type: DTypeLike | int) -> np.dtype:
    """Takes one of NumPy's types, or ONNX's number for one."""
    if not isinstance(element_type, int):
        return np.dtype(element_type)
    if element_type not in _ELEMENT_TYPES:
        raise InvalidArgument(f"Weft has no element type with the number {element_type}")
    name = _ELEMENT_TYPES[element_type][1]
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 (it registers its types with NumPy)
    return np.dtype(name)


def onnx_type(dtype: np.dtype) -> int:
    name = "object" if dtype.kind in "SUT" else dtype.name
    if name not in _NUMBERS:
        raise InvalidArgument(f"Weft has no element type for NumPy's {name}")
    return _NUMBERS[name]


def type_string(element_type: int, is_sequence: bool = False, is_optional: bool = False) -> str:
    text = f"tensor({_ELEMENT_TYPES[element_type][0]})"
    if is_sequence:
        text = f"seq({text})"
    return f"optional({text})" if is_optional else text


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A dimension is a size, the model's name for it, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]
