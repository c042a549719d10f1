"""ONNX Runtime's execution providers, as names for Weft's targets."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from weft._errors import InvalidArgument, Unsupported
from weft._native import has_gpu

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if has_gpu() else [CPU]


def get_device() -> str:
    return "GPU" if has_gpu() else "CPU"


def _with_options(
    providers: Providers, options: ProviderOptions | None
) -> list[tuple[str, Mapping[str, Any]]]:
    if isinstance(providers, str):
        raise InvalidArgument("providers must be a list, not a str")
    if options and len(options) != len(providers):
        raise InvalidArgument("providers and provider_options must have the same length")
    pairs = []
    for position, provider in enumerate(providers):
        match provider:
            case str():
                pairs.append((provider, options[position] if options else {}))
            case (str(name), Mapping() as own_options):
                pairs.append((name, own_options))
            case _:
                raise InvalidArgument(f"a provider is a name or (name, options), not {provider!r}")
    return pairs


def preferred_targets(providers: Providers | None, options: ProviderOptions | None) -> list[str]:
    """The targets to try in turn. The CPU is among them only if it is listed, or nothing is."""
    targets: list[str] = []
    missing = []
    for name, own_options in _with_options(providers or [CPU], options):
        if name == CPU:
            targets.append("cpu")
            break
        if name == CUDA and has_gpu():
            if int(own_options.get("device_id", 0)) != 0:
                raise Unsupported("Weft uses the first GPU; choose it with CUDA_VISIBLE_DEVICES")
            targets.append("cuda")
        elif not targets:
            missing.append(name)
    if missing:
        available = ", ".join(get_available_providers())
        message = f"{', '.join(missing)} is not available on this machine, which has {available}"
        if not targets:
            raise Unsupported(message)
        warnings.warn(message, stacklevel=3)
    return targets
