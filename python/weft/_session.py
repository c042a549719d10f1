"""InferenceSession. Its run() is inherited from C++."""

import functools
import json
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from weft import _native
from weft._errors import InvalidArgument, Unsupported
from weft._options import GraphOptimizationLevel, RunOptions, SessionOptions
from weft._providers import CPU, CUDA, ProviderOptions, Providers, preferred_targets
from weft._source import portable, stamp_of
from weft._types import ModelMetadata, NodeArg, type_string
from weft._values import IOBinding, OrtValue

if TYPE_CHECKING:
    from weft._native import _Port

_default_seed: int | None = None


def set_seed(seed: int) -> None:
    """Seeds the random operators of later sessions, unless their options have a seed."""
    global _default_seed
    _default_seed = seed


class InferenceSession(_native.Session):
    """A compiled model. Several threads may call it at once.

    Args:
        path_or_bytes: A .onnx, .onnxtxt, .mlir, .weft or .weftx file, or the bytes of a .onnx or
            .weftx file.
        providers: An order of preference. By default, the CPU.
        target: "cpu", "cuda" or "cuda-sim", in place of `providers` and without a fallback.
        ignored: ONNX Runtime's other keywords.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        target: str | None = None,
        **ignored: object,
    ) -> None:
        super().__init__()
        self._source: str | bytes
        if isinstance(path_or_bytes, bytes):
            self._source = path_or_bytes
        else:  # A variant may be compiled after the program has moved to another folder.
            self._source = os.path.join(os.getcwd(), os.fsdecode(path_or_bytes))
        self._stamp = stamp_of(self._source)
        self._options = sess_options or SessionOptions()
        self._open([target] if target else preferred_targets(providers, provider_options))
        if target and self.target != target:
            name = self._source if isinstance(self._source, str) else "the executable"
            raise InvalidArgument(f"{name}: it was compiled for '{self.target}'")
        self._profile_start_ns = time.time_ns()
        if self._options.enable_profiling:
            self._profile = []

    def __reduce__(self) -> tuple[Any, ...]:
        reopen = functools.partial(type(self), target=self.target)
        return reopen, (portable(self._source, self._stamp), self._options)

    def _open(self, targets: list[str]) -> None:
        options = self._options
        optimize = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
        seed = _default_seed if options.seed is None else options.seed
        try:
            self._load(
                self._source,
                target=targets[0],
                threads=options.intra_op_num_threads,
                optimization_level=3 if optimize else 0,
                exact_math=options.exact_math,
                dimensions=options._dimensions,
                seed=None if seed is None else seed % 2**64,
            )
        except Unsupported as error:
            if len(targets) == 1:
                raise
            warnings.warn(f"falling back from the target '{targets[0]}': {error}", stacklevel=3)
            self._open(targets[1:])

    def get_inputs(self) -> list[NodeArg]:
        return self._describe(self._inputs())

    def get_outputs(self) -> list[NodeArg]:
        return self._describe(self._outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._describe(self._overridable_inputs())

    def _describe(self, ports: "list[_Port]") -> list[NodeArg]:
        # The compiler names an anonymous dimension after its input and axis, or with a dollar.
        invented = {""} | {
            f"{name}_{axis}"
            for name, _, shape, _, _ in self._inputs() + ports
            for axis, size in enumerate(shape)
            if size == f"{name}_{axis}"
        }
        return [
            NodeArg(
                name,
                type_string(element_type, is_sequence, is_optional),
                [
                    None if d in invented or str(d)[0] == "$" else d
                    for d in shape
                    if not is_sequence
                ],
            )
            for name, element_type, shape, is_sequence, is_optional in ports
        ]

    def get_modelmeta(self) -> ModelMetadata:
        properties = self._metadata()
        return ModelMetadata(
            producer_name=properties.pop("onnx.producer_name", ""),
            graph_name=properties.pop("onnx.graph_name", ""),
            domain=properties.pop("onnx.domain", ""),
            description=properties.pop("onnx.description", ""),
            graph_description=properties.pop("onnx.graph_description", ""),
            # ONNX Runtime reports a missing version as the largest one.
            version=int(properties.pop("onnx.model_version", 2**63 - 1)),
            custom_metadata_map=properties,
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CUDA] if self.target == "cuda" else [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {provider: {} for provider in self.get_providers()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        self._open(preferred_targets(providers, provider_options))

    def enable_fallback(self) -> None:
        """Has no effect: a call that fails is never repeated on another device."""

    disable_fallback = enable_fallback

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value._value for name, value in input_dict_ort_values.items()}
        return [OrtValue(result) for result in self.run(output_names, feed, run_options)]

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls callback(outputs, user_data, error) on another thread. The error may be empty."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(self, run_options)

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start_ns

    def end_profiling(self) -> str:
        """Writes every kernel launch so far as a Chrome trace, and returns the file's name."""
        calls, self._profile = self._profile, None
        if calls is None:
            return ""
        events = [
            {
                "cat": "Node",
                "name": kernel,
                "ph": "X",
                "pid": os.getpid(),
                "tid": 0,
                "ts": (call_ns - self._profile_start_ns + start_ns) / 1000,
                "dur": duration_ns / 1000,
                "args": {"nodes": nodes},
            }
            for call_ns, launches in calls
            for kernel, nodes, start_ns, duration_ns in launches
        ]
        path = f"{self._options.profile_file_prefix}_{self._profile_start_ns}.json"
        with open(path, "w") as file:
            json.dump(events, file)
        return path
