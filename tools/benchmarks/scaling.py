#!/usr/bin/env python3
"""Shows how compile time grows with the size of a graph, for graphs of several shapes.

It prints weft-compile's CPU time and peak memory. The growth is the CPU time for each node at the
last size, over that at the first: 1 is linear.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from engines import TOOLS
from onnx import helper

WIDTH = 16
HEADS = 2


class Graph:
    """Nodes over x[batch, length, WIDTH]. Adding one gives the name of its result."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.proto = onnx.GraphProto(name="main")
        self.random = np.random.default_rng(0)
        self.input("x", "batch")

    def has_room(self, share: float = 1) -> bool:
        return len(self.proto.node) < self.size * share

    def input(self, name: str, batch: str) -> str:
        shape = [batch, "length", WIDTH]
        self.proto.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def constant(self, value: Any) -> str:
        name = f"c{len(self.proto.initializer)}"
        self.proto.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.standard_normal(shape, np.float32))

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def linear(self, x: str) -> str:
        return self.add("MatMul", x, self.weight(WIDTH, WIDTH))


def chain(g: Graph) -> list[str]:
    """Every fifth node reads the same weight, and two in five the input."""
    y, w = "x", g.weight(WIDTH, WIDTH)
    while g.has_room():
        y = g.add("MatMul", g.add("Tanh", g.add("Add", y, "x")), w)
        y = g.add("Softmax", g.add("Mul", y, "x"))
    return [y]


def elementwise(g: Graph) -> list[str]:
    y = "x"
    while g.has_room():
        y = g.add("Relu", g.add("Sub", g.add("Mul", y, g.weight(WIDTH)), "x"))
    return [y]


def branches(g: Graph) -> list[str]:
    """They all read one computed value, and each is an output."""
    trunk, outputs = g.add("Softmax", "x"), []
    while g.has_room():
        outputs.append(g.add("Softmax", g.add("Relu", g.linear(trunk))))
    return outputs


def join(g: Graph, operator: str, **attributes: Any) -> list[str]:
    """One node reads all the branches."""
    parts = []
    while g.has_room():
        parts.append(g.add("Relu", g.linear("x")))
    return [g.add(operator, *parts, **attributes)]


def live_values(g: Graph) -> list[str]:
    """The second half reads the values of the first, in reverse."""
    y, saved = "x", []
    while g.has_room(0.5):
        saved.append(y := g.add("Relu", g.linear(y)))
    for skip in reversed(saved):
        y = g.linear(g.add("Add", y, skip))
    return [y]


def transformer(g: Graph) -> list[str]:
    """Blocks as PyTorch exports them, with their chains of Shape, Slice and Concat."""
    start, stop, heads, flat = map(g.constant, ([0], [2], [HEADS, WIDTH // HEADS], [WIDTH]))

    def reshape(x: str, tail: str) -> str:
        leading = g.add("Slice", g.add("Shape", x), start, stop)
        return g.add("Reshape", x, g.add("Concat", leading, tail, axis=0))

    def normalize(x: str) -> str:
        return g.add("LayerNormalization", x, g.weight(WIDTH), g.weight(WIDTH))

    y = "x"
    while g.has_room():
        normal = normalize(y)
        q, k, v = (
            g.add("Transpose", reshape(g.linear(normal), heads), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        mixed = g.add("MatMul", g.add("Softmax", g.add("MatMul", q, k)), v)
        y = g.add("Add", y, g.linear(reshape(g.add("Transpose", mixed, perm=[0, 2, 1, 3]), flat)))
        y = g.add("Add", y, g.linear(g.add("Relu", g.linear(normalize(y)))))
    return [y]


def inputs(g: Graph) -> list[str]:
    """Each has a dimension of its own, which a product requires to equal the others."""
    y = "x"
    while g.has_room():
        name = f"x{len(g.proto.input)}"
        other = g.add("Relu", g.linear(g.input(name, f"{name}_batch")))
        y = g.add("Slice", g.add("Concat", y, other, axis=2), *map(g.constant, ([8], [24], [2])))
        y = g.linear(y)
    return [y]


def data_sizes(g: Graph) -> list[str]:
    """Each step keeps the rows that its data selects."""
    y, axes, zero = "x", g.constant([1, 2]), g.constant(np.float32(0))
    while g.has_room():
        keep = g.add("Greater", g.add("ReduceSum", y, axes, keepdims=0), zero)
        y = g.linear(g.add("Compress", y, keep, axis=0))
    return [y]


def conditions(g: Graph) -> list[str]:
    def branch(operator: str, x: str) -> onnx.GraphProto:
        name = f"{x}_{operator}"
        node = helper.make_node(operator, [x], [name])
        return helper.make_graph([node], name, [], [helper.make_empty_tensor_value_info(name)])

    y, zero = "x", g.constant(np.float32(0))
    while g.has_room(2 / 3):  # The rest are in the branches.
        y = g.linear(y)
        test = g.add("Greater", g.add("ReduceSum", y, keepdims=0), zero)
        y = g.add("If", test, then_branch=branch("Relu", y), else_branch=branch("Neg", y))
    return [y]


SHAPES: dict[str, Callable[[Graph], list[str]]] = {
    "chain": chain,
    "elementwise": elementwise,
    "branches": branches,
    "sum": lambda g: join(g, "Sum"),
    "concat": lambda g: join(g, "Concat", axis=2),
    "live_values": live_values,
    "transformer": transformer,
    "inputs": inputs,
    "data_sizes": data_sizes,
    "conditions": conditions,
}


def write(shape: str, size: int, model: Path) -> None:
    g = Graph(size)
    g.proto.output.extend(map(helper.make_empty_tensor_value_info, SHAPES[shape](g)))
    onnx.save(helper.make_model(g.proto, opset_imports=[helper.make_opsetid("", 17)]), model)


def compile_model(model: Path) -> tuple[float, float]:
    """The seconds of CPU time, in all threads, and the megabytes."""
    command = [TOOLS / "weft-compile", model, "-o", model.with_suffix(".weftx")]
    _, status, usage = os.wait4(subprocess.Popen(list(map(str, command))).pid, 0)
    if status != 0:
        sys.exit(f"{model.name} does not compile")
    return usage.ru_utime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--keep", type=Path, help="a folder for the models and executables")
    flags = parser.parse_args()
    print("| Graph |", *(f"{size:,} nodes |" for size in flags.sizes), "Growth |")
    print("| --- " * (len(flags.sizes) + 2) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = flags.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for shape in flags.shapes:
            costs = []
            for size in flags.sizes:
                write(shape, size, model := folder / f"{shape}_{size}.onnx")
                costs.append(compile_model(model))
            growth = costs[-1][0] / flags.sizes[-1] / (costs[0][0] / flags.sizes[0])
            cells = (f"{seconds:.1f} s, {megabytes:.0f} MB |" for seconds, megabytes in costs)
            print(f"| {shape} |", *cells, f"{growth:.2f} |", flush=True)


if __name__ == "__main__":
    main()
