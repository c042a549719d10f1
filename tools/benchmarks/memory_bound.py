#!/usr/bin/env python3
"""Usage: memory_bound.py OUT_DIR

Writes graphs whose time goes to moving memory, with inputs from 1 KB to 256 MB, for compare.py.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from operators import real, save, whole

# Rows and columns of f32.
SIZES = {"1KB": (4, 64), "256KB": (128, 512), "16MB": (4096, 1024), "256MB": (32768, 2048)}

# Each defines y from x[m, n], the row w, and the indices i of m rows. `half` is [n / 2].
GRAPHS = {
    "softmax": """top = ReduceMax<axes=[1]>(x) d = Sub(x, top) e = Exp(d)
        sum = ReduceSum(e, second) y = Div(e, sum)""",
    "layer_norm": """mean = ReduceMean<axes=[1]>(x) d = Sub(x, mean) square = Mul(d, d)
        variance = ReduceMean<axes=[1]>(square) padded = Add(variance, epsilon)
        deviation = Sqrt(padded) unit = Div(d, deviation) scaled = Mul(unit, w)
        y = Add(scaled, w)""",
    "rms_norm": """square = Mul(x, x) mean = ReduceMean<axes=[1]>(square)
        padded = Add(mean, epsilon) root = Sqrt(padded) unit = Div(x, root) y = Mul(unit, w)""",
    "gelu": """scaled = Div(x, root_two) erf = Erf(scaled) gate = Add(erf, one)
        gated = Mul(x, gate) y = Mul(gated, one_half)""",
    "rotary": """low = Slice(x, first, half, second) high = Slice(x, half, end, second)
        minus = Neg(high) turned = Concat<axis=1>(minus, low) cos = Cos(w) sin = Sin(w)
        along = Mul(x, cos) across = Mul(turned, sin) y = Add(along, across)""",
    "transpose": "y = Transpose(x)",
    "sum_rows": "y = ReduceSum(x, second)",
    "sum_columns": "y = ReduceSum(x, first)",
    "gather": "y = Gather(x, i)",
    "resize": """image = Unsqueeze(x, leading) y = Resize<mode="linear">(image, , scales)""",
}


def write(name: str, rows: int, columns: int, model: Path) -> None:
    constants = {
        "w": real(columns),
        "first": np.array([0]),
        "second": np.array([1]),
        "leading": np.array([0, 1]),
        "half": np.array([columns // 2]),
        "end": np.array([columns]),
        "scales": np.array([1, 1, 2, 2], np.float32),
    }
    for label, value in {"epsilon": 1e-5, "root_two": 2**0.5, "one": 1, "one_half": 0.5}.items():
        constants[label] = np.array(value, np.float32)
    feed = {"x": real(rows // 4 if name == "resize" else rows, columns)}
    inputs = f"float[m, {columns}] x"
    if name == "gather":
        feed["i"] = whole(rows, rows)
        inputs += ", int64[k] i"
    proto = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> main ({inputs}) => (y) {{ {GRAPHS[name]} }}'
    )
    used = {label for node in proto.graph.node for label in node.input}
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, label) for label, x in constants.items() if label in used
    )
    save((proto, feed), model)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in GRAPHS:
        for label, (rows, columns) in SIZES.items():
            write(name, rows, columns, folder / f"{name}_{label}.onnx")


if __name__ == "__main__":
    main()
