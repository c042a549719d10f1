#!/usr/bin/env python3
"""Times Weft beside its peers, after checking its outputs against ONNX Runtime's.

MODELS holds NAME.onnx and NAME.npz, as export.py writes them. Each engine runs in a process of its
own, in alternating rounds, and the table gives the median of the rounds' medians.
"""

import argparse
import math
import multiprocessing
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

TOLERANCE = 1e-4
WARMUP_RUNS = 3


def load_feed(model: Path) -> dict[str, np.ndarray]:
    return dict(np.load(model.with_suffix(".npz")))


def onnxruntime_call(model: Path, threads: int) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = load_feed(model)
    return lambda: session.run(None, feed)


def openvino_call(model: Path, threads: int) -> Callable[[], object]:
    import openvino

    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "EXECUTION_MODE_HINT": "ACCURACY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
    feed = load_feed(model)
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)


PEERS = {"onnxruntime": onnxruntime_call, "openvino": openvino_call}


def time_peer(peer: str, model: Path, threads: int, seconds: float) -> float:
    call = PEERS[peer](model, threads)
    for _ in range(WARMUP_RUNS):
        call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def reference_outputs(model: Path) -> dict[str, np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, load_feed(model)), strict=True))


def in_own_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


class Weft:
    """One compiled model, driven through the tools."""

    def __init__(self, tools: Path, model: Path, folder: Path) -> None:
        self.folder = folder
        executable = folder / "model.weftx"
        start = time.perf_counter()
        subprocess.run([tools / "weft-compile", model, "-o", executable], check=True)
        self.compile_seconds = time.perf_counter() - start
        self.command = [tools / "weft-run", executable, f"--input=@{model.with_suffix('.npz')}"]

    def run(self, *flags: str) -> str:
        return subprocess.check_output([*self.command, *flags], text=True)

    def error(self, expected: dict[str, np.ndarray]) -> float:
        """The largest relative L2 error of any output."""
        path = self.folder / "outputs.npz"
        self.run(f"--output=@{path}")
        actual = np.load(path)
        errors = [np.linalg.norm(actual[k] - v) / np.linalg.norm(v) for k, v in expected.items()]
        return float(np.max(errors))

    def time(self, threads: int, seconds: float) -> float:
        report = self.run("--benchmark", f"--threads={threads}", f"--benchmark-seconds={seconds}")
        return float(re.findall(r"p50_ms=(\S+)", report)[0])


def race(weft: Weft, model: Path, threads: int, options: argparse.Namespace) -> list[float]:
    """Milliseconds for Weft, and then for each peer."""
    rounds = [
        [
            weft.time(threads, options.seconds),
            *(in_own_process(time_peer, p, model, threads, options.seconds) for p in options.peers),
        ]
        for _ in range(options.rounds)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every model there")
    parser.add_argument("--tools", type=Path, default=Path(__file__).parents[2] / "bazel-bin/tools")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each engine in each round")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    names = options.names or sorted(path.stem for path in options.models.glob("*.onnx"))
    engines = [f"{engine}, ms" for engine in ["weft", *options.peers]]
    header = ["Model", "Error", "Compile, s", "Threads", *engines, "Speed-up"]
    print_row(*header)
    print_row(*["---"] * len(header))
    wrong = []
    speedups = []
    for name in names:
        model = options.models / f"{name}.onnx"
        with tempfile.TemporaryDirectory() as folder:
            weft = Weft(options.tools, model, Path(folder))
            error = weft.error(in_own_process(reference_outputs, model))
            if not error <= TOLERANCE:
                wrong.append(f"{name} ({error:.1e})")
                continue
            for threads in options.threads:
                times = race(weft, model, threads, options)
                speedups.append(min(times[1:]) / times[0])
                facts = name, f"{error:.0e}", f"{weft.compile_seconds:.1f}", threads
                print_row(*facts, *(f"{t:.3g}" for t in times), f"{speedups[-1]:.2f}")
    if speedups:
        mean = math.exp(statistics.mean(map(math.log, speedups)))
        print(f"\nGeometric mean of the speed-ups over the fastest peer: {mean:.2f}")
    if wrong:
        sys.exit(f"Relative L2 error over {TOLERANCE}: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
