"""An implementation of onnx.backend. Unlike the rest of the package, it needs onnx installed."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from weft._errors import InvalidArgument, Unsupported
from weft._providers import get_device
from weft._session import InferenceSession


class WeftRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [port.name for port in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [p.name for p in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, in a list, or as a lone array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._input_names):
                raise InvalidArgument(f"got {len(values)} inputs for {self._input_names}")
            inputs = dict(zip(self._input_names, values, strict=False))
        return self._outputs(*self.session.run(None, inputs))


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    array = np.asarray(value[0] if isinstance(value, list) else value)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    if isinstance(value, list):
        return helper.make_tensor_sequence_value_info(name, element_type, None)
    return helper.make_tensor_value_info(name, element_type, array.shape)


class WeftBackend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device == "CPU" or (device in ("CUDA", "CUDA:0") and get_device() == "GPU")

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto | str | bytes | os.PathLike[str],
        device: str = "CPU",
        **kwargs: Any,
    ) -> WeftRep:
        """The keywords are those of InferenceSession."""
        if not cls.supports_device(device):
            raise Unsupported(f"this machine has no device '{device}'")
        if device != "CPU":
            kwargs.setdefault("target", "cuda")
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return WeftRep(InferenceSession(source, **kwargs))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, by default in the latest operator set, else in `opset_version`."""
        names = [name for name in node.input if name]
        feed = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_declare(name, value) for name, value in feed.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)])
        if node.domain:
            model.opset_import.append(helper.make_opsetid(node.domain, 1))
        return cls.prepare(model, device, **kwargs).run(feed)


is_compatible = WeftBackend.is_compatible
prepare = WeftBackend.prepare
run = run_model = WeftBackend.run_model
run_node = WeftBackend.run_node
supports_device = WeftBackend.supports_device
