"""Compiles and runs ONNX models, through the inference API of ONNX Runtime."""

from weft._custom import register_function, register_operator
from weft._errors import Cancelled, Error, InvalidArgument, ResourceExhausted, Unsupported
from weft._native import GpuTensor, State, __version__
from weft._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from weft._providers import get_all_providers, get_available_providers, get_device
from weft._session import InferenceSession, set_seed
from weft._types import ModelMetadata, NodeArg
from weft._values import IOBinding, OrtValue

__all__ = [
    "Cancelled",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GpuTensor",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "ResourceExhausted",
    "RunOptions",
    "SessionOptions",
    "State",
    "Unsupported",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "register_function",
    "register_operator",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]


def get_version_string() -> str:
    return __version__


def _ignore(*arguments: object, **keywords: object) -> None:
    """Has no effect: Weft has no log, no telemetry, and no libraries to find."""


disable_telemetry_events = enable_telemetry_events = preload_dlls = _ignore
set_default_logger_severity = set_default_logger_verbosity = _ignore
