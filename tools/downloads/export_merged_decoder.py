"""Usage: export_merged_decoder.py FOLDER

Has optimum export distilgpt2 with and without a cache, and merge the two under an If. Only its
releases before 2.0 do so, and they expect the exporter that PyTorch had then.
"""

import functools
import sys

import torch
from torch.onnx._internal.torchscript_exporter import symbolic_opset14

# The older transformers would import this optional package, which needs the newer hub client.
sys.modules["kernels"] = None  # type: ignore[assignment]
sys.modules["torch.onnx.symbolic_opset14"] = symbolic_opset14
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)

from optimum.exporters.onnx import main_export  # noqa: E402

main_export(
    "distilbert/distilgpt2",
    sys.argv[1],
    task="text-generation-with-past",
    legacy=True,
    do_validation=False,
)
