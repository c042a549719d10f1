#!/usr/bin/env python3
"""Times an operator of each family beside ONNX Runtime, at a small and a large size.

It fails if any takes over twice ONNX Runtime's time. An operator whose ratio rises from the small
size to the large one grows faster than it must.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from engines import Job
from race import Contestant, print_header, print_row, race

WORST_RATIO = 2
# The sweep's sizes grow with the square of these, from about 2^14 elements to 2^20.
SIDES = 128, 1024

generator = np.random.default_rng(0)


@dataclass
class Fixed:
    """An operand that is stored in the model."""

    value: np.ndarray


Operand = np.ndarray | Fixed | None
Case = tuple[onnx.ModelProto, dict[str, np.ndarray]]


def real(*shape: int) -> np.ndarray:
    return generator.standard_normal(shape, np.float32)


def whole(limit: int, *shape: int, dtype: type = np.int64) -> np.ndarray:
    return generator.integers(0, limit, shape).astype(dtype)


def ints(*values: int) -> Fixed:
    return Fixed(np.array(values, np.int64))


def floats(*values: float) -> Fixed:
    return Fixed(np.array(values, np.float32))


def scalar(value: float, dtype: type = np.int64) -> Fixed:
    return Fixed(np.array(value, dtype))


def image(n: int) -> np.ndarray:
    return real(1, 64, n // 8, n // 8)


def boxes(count: int, side: int) -> np.ndarray:
    corners = whole(side, count, 2, dtype=np.float32)
    return np.hstack([corners, corners + np.float32(side / 8)])


def node(name: str, *operands: Operand, outputs: int = 1, **attributes: Any) -> Case:
    helper = onnx.helper
    names = ["" if x is None else f"x{k}" for k, x in enumerate(operands)]
    named = dict(zip(names, operands, strict=True))
    feed = {k: x for k, x in named.items() if isinstance(x, np.ndarray)}
    results = [f"y{k}" for k in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(name, names, results, **attributes)],
        name,
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for k, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(k) for k in results],
        [
            onnx.numpy_helper.from_array(x.value, k)
            for k, x in named.items()
            if isinstance(x, Fixed)
        ],
    )
    # ONNX Runtime has no kernels for the latest versions of some older operators.
    opset = 23 if name in ("Attention", "RotaryEmbedding") else 21
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10
    ), feed


def resize(n: int, scale: float, **attributes: Any) -> Case:
    return node("Resize", image(n), None, floats(1, 1, scale, scale), **attributes)


CASES: dict[str, Callable[[int], Case]] = {
    "Add": lambda n: node("Add", real(n, n), real(n)),
    "Tanh": lambda n: node("Tanh", real(n, n)),
    "Cast": lambda n: node("Cast", real(n, n), to=onnx.TensorProto.INT32),
    "Transpose": lambda n: node("Transpose", real(n, n)),
    "Concat": lambda n: node("Concat", real(n, n), real(n, n), axis=1),
    "Pad": lambda n: node("Pad", real(n, n), ints(3, 3, 3, 3), mode="reflect"),
    "Gather": lambda n: node("Gather", real(n, n), whole(n, n)),
    "GatherElements": lambda n: node("GatherElements", real(n, n), whole(n, n, n), axis=1),
    "ReduceSum columns": lambda n: node("ReduceSum", real(n, n), ints(0)),
    "ReduceMax all": lambda n: node("ReduceMax", real(n, n)),
    "ArgMax": lambda n: node("ArgMax", real(n, n), axis=1),
    "Softmax": lambda n: node("Softmax", real(n, n)),
    "LayerNormalization": lambda n: node("LayerNormalization", real(n, n), Fixed(real(n))),
    "MatMul": lambda n: node("MatMul", real(n, 256), real(256, n)),
    "Conv": lambda n: node("Conv", image(n), Fixed(real(64, 64, 3, 3)), pads=[1] * 4),
    "MaxPool": lambda n: node("MaxPool", image(n), kernel_shape=[3, 3], strides=[2, 2]),
    "ConvTranspose": lambda n: node(
        "ConvTranspose", image(n), Fixed(real(64, 32, 4, 4)), strides=[2, 2], pads=[1] * 4
    ),
    "DeformConv": lambda n: node(
        "DeformConv", image(n), Fixed(real(32, 64, 3, 3)), real(1, 18, n // 8, n // 8), pads=[1] * 4
    ),
    "Col2Im": lambda n: node(
        "Col2Im", real(1, 9 * 16, n * n // 64), ints(n // 8, n // 8), ints(3, 3), pads=[1] * 4
    ),
    "Resize nearest": lambda n: resize(n, 2),
    "Resize linear": lambda n: resize(n, 2, mode="linear"),
    "Resize cubic": lambda n: resize(n, 1.7, mode="cubic"),
    "Resize antialias": lambda n: resize(n, 0.3, mode="linear", antialias=1),
    "GridSample": lambda n: node("GridSample", image(n), real(1, n // 8, n // 8, 2) / 2),
    "RoiAlign": lambda n: node(
        "RoiAlign", image(512), boxes(n // 8, 56), whole(1, n // 8), output_height=7, output_width=7
    ),
    "ScatterElements": lambda n: node("ScatterElements", real(n, n), whole(n, n, n), real(n, n)),
    "ScatterND": lambda n: node("ScatterND", real(n, n), whole(n, n, 1), real(n, n)),
    "CumSum rows": lambda n: node("CumSum", real(n, n), scalar(1)),
    "CumSum columns": lambda n: node("CumSum", real(n, n), scalar(0)),
    "NonZero": lambda n: node("NonZero", whole(2, n, n, dtype=bool)),
    "Compress": lambda n: node("Compress", real(n * n), whole(2, n * n, dtype=bool)),
    "OneHot": lambda n: node("OneHot", whole(n, n), scalar(n), floats(0, 1)),
    "TopK 1": lambda n: node("TopK", real(n, n), ints(1), outputs=2),
    "TopK 50": lambda n: node("TopK", real(n * n), ints(50), outputs=2),
    "TopK sort": lambda n: node("TopK", real(n * n), ints(n * n), outputs=2),
    "Unique": lambda n: node("Unique", whole(n, n * n), outputs=4),
    "NonMaxSuppression": lambda n: node(
        "NonMaxSuppression", boxes(8 * n, 640)[None], real(1, 4, 8 * n), ints(200), floats(0.5)
    ),
    "Det": lambda n: node("Det", real(n * n // 1024, 32, 32)),
    "Einsum": lambda n: node(
        "Einsum", real(4, n // 2, 64), real(4, n // 2, 64), equation="hqd,hkd->hqk"
    ),
    "DFT": lambda n: node("DFT", real(1, n * n // 4, 2)),
    "DFT odd": lambda n: node("DFT", real(1, n * n // 16 + 1, 2)),
    "STFT": lambda n: node("STFT", real(1, n * n // 4, 1), scalar(160), Fixed(real(400))),
    "QuantizeLinear": lambda n: node("QuantizeLinear", real(n, n), scalar(0.1, np.float32)),
    "DynamicQuantizeLinear": lambda n: node("DynamicQuantizeLinear", real(n, n), outputs=3),
    "MatMulInteger": lambda n: node(
        "MatMulInteger", whole(256, n, 256, dtype=np.uint8), Fixed(whole(64, 256, n, dtype=np.int8))
    ),
    "Attention": lambda n: node("Attention", *(real(1, 4, n // 2, 64) for _ in "qkv"), is_causal=1),
    "RotaryEmbedding": lambda n: node(
        "RotaryEmbedding", real(1, n // 64, n, 64), real(1, n, 32), real(1, n, 32)
    ),
    "SoftmaxCrossEntropyLoss": lambda n: node("SoftmaxCrossEntropyLoss", real(n, n), whole(n, n)),
    "LSTM": lambda n: node(
        "LSTM", real(n // 8, 1, 64), *(Fixed(real(1, 256, 64) / 8) for _ in "wr"), hidden_size=64
    ),
    "RandomNormalLike": lambda n: node("RandomNormalLike", real(n, n)),
    "Multinomial": lambda n: node("Multinomial", real(1, n), sample_size=n * n),
}


def save(case: Case, model: Path) -> None:
    onnx.save(case[0], model)
    np.savez(model.with_suffix(".npz"), allow_pickle=False, **case[1])


def measure(case: Case, pair: list[Contestant], options: argparse.Namespace) -> list[float]:
    """Milliseconds for Weft and for ONNX Runtime."""
    with tempfile.TemporaryDirectory() as folder:
        job = Job(Path(folder, "model.onnx"), Path(folder), options.threads)
        save(case, job.model)
        for contestant in pair:
            contestant.compile(job)
            contestant.load(job)
            if contestant.result.failure:
                sys.exit(f"{contestant.name}: {contestant.result.failure}")
        race(pair, options.rounds, options.seconds)
    return [contestant.result.ms for contestant in pair]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.04, help="for each engine in each round")
    options = parser.parse_args()
    print_header("Operator", "Small, ms", "Over ONNX Runtime", "Large, ms", "Over ONNX Runtime")
    slow = []
    with Contestant("weft") as ours, Contestant("onnxruntime") as theirs:
        for name in filter(re.compile(options.pattern).search, CASES):
            times = [measure(CASES[name](side), [ours, theirs], options) for side in SIDES]
            print_row(name, *(f"{weft:.3g} | {weft / peer:.2f}" for weft, peer in times))
            if any(weft > WORST_RATIO * peer for weft, peer in times):
                slow.append(name)
    if slow:
        sys.exit(f"Over {WORST_RATIO} times ONNX Runtime's time: {', '.join(slow)}")


if __name__ == "__main__":
    main()
