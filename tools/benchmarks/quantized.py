#!/usr/bin/env python3
"""Usage: quantized.py OUT_DIR [NAME ...]

Puts models of the suite through ONNX Runtime's optimizer and quantizers. A name is ORIGINAL-RECIPE.
The original is exported into OUT_DIR too, unless it is there already.
"""

import logging
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from export import SUITE, build, export
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.onnx_model import OnnxModel
from onnxruntime.transformers.optimizer import optimize_model

Recipe = Callable[[Path, Path], None]


class TimedInputs(quantization.CalibrationDataReader):
    """The weights are random, so no data is more typical than the inputs that are timed."""

    def __init__(self, model: Path) -> None:
        self.feeds = iter([dict(np.load(model.with_suffix(".npz")))])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def optimized(original: Path, path: Path) -> None:
    kind = next((kind for kind in ("gpt2", "vit") if original.stem.startswith(kind)), "bert")
    optimize_model(str(original), kind, opt_level=0).save_model_to_file(str(path))


def optimized_dynamic(original: Path, path: Path) -> None:
    optimized(original, path)
    # Shape inference cannot see through the fused operators.
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(path, path, weight_type=QuantType.QInt8, extra_options=options)


def static(form: QuantFormat, original: Path, path: Path) -> None:
    quantization.quant_pre_process(original, path, skip_symbolic_shape=True)
    quantization.quantize_static(
        path,
        path,
        TimedInputs(original),
        quant_format=form,
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )


def four_bits(accuracy_level: int, original: Path, path: Path) -> None:
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.ERROR)  # A line a node.
    quantizer = MatMulNBitsQuantizer(
        # For Gather it would raise the opset itself, without converting the nodes.
        onnx.version_converter.convert_version(onnx.load(original), 21),
        block_size=32,
        is_symmetric=True,
        accuracy_level=accuracy_level,
        op_types_to_quantize=("MatMul", "Gather"),
    )
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def halved(original: Path, path: Path) -> None:
    model = OnnxModel(onnx.load(original))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(path))


def four_bits_halved(original: Path, path: Path) -> None:
    halved(original, path)
    four_bits(0, path, path)


RECIPES: dict[str, Recipe] = {
    "optimized": optimized,
    "optimized_dynamic": optimized_dynamic,
    "qdq": partial(static, QuantFormat.QDQ),
    "qoperator": partial(static, QuantFormat.QOperator),
    "int4_level0": partial(four_bits, 0),
    "int4_level4": partial(four_bits, 4),
    "f16": halved,
    "int4_f16": four_bits_halved,
}
TIMED = [
    *(f"{name}-{form}" for name in ("resnet50", "mobilenet_v2") for form in ("qdq", "qoperator")),
    "llama_decode-int4_level0",
    "llama_decode-int4_level4",
]


def write(name: str, folder: Path) -> None:
    stem, recipe = name.split("-")
    original = folder / f"{stem}.onnx"
    if not original.exists():
        export(build(SUITE[stem]), original)
    shutil.copyfile(original.with_suffix(".npz"), folder / f"{name}.npz")
    # An interrupted recipe must not leave one of its steps behind as the result.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, f"{name}.onnx")
        RECIPES[recipe](original, path)
        path.rename(folder / path.name)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or TIMED:
        write(name, Path(sys.argv[1]))
        print(name, flush=True)
