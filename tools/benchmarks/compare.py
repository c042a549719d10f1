#!/usr/bin/env python3
"""Times Weft beside its peers, after checking all outputs against unoptimized ONNX Runtime's.

MODELS holds NAME.onnx and NAME.npz, as export.py writes them. The first engine is the one on trial.
"""

import argparse
import contextlib
import dataclasses
import math
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from engines import ENGINES, Job
from floor import floor_ms
from race import (
    TOLERANCE,
    Contestant,
    Result,
    distance,
    figure,
    print_header,
    print_row,
    race,
    reference_outputs,
    speedup,
)

QUANTIZED = "_int8|-.*"  # NAME_int8 and NAME-RECIPE are made from NAME.
QUANTIZED_SLACK = 1.1


@dataclass
class Row:
    model: str
    threads: int
    results: list[Result]
    floor: float = math.nan


def measure(model: Path, folder: Path, options: argparse.Namespace) -> list[Row]:
    expected = reference_outputs(model)
    tolerances = [TOLERANCE] * len(options.engines)
    if (stem := re.sub(QUANTIZED, "", model.stem)) != model.stem:
        # Quantization amplifies last-bit differences, so what counts is the distance from f32.
        original = reference_outputs(model.with_stem(stem))
        # The peers' integer sums may saturate, which is no reason to leave them out.
        tolerances = [math.inf] * len(tolerances)
        tolerances[0] = max(TOLERANCE, QUANTIZED_SLACK * distance(expected, original))
        expected = original
    compiled = []
    for name in options.engines:
        with Contestant(name) as compiler:
            compiler.compile(Job(model, folder))
            compiled.append(compiler.result)
    rows = []
    for threads in options.threads:
        job = Job(model, folder, threads)
        with contextlib.ExitStack() as stack:
            contestants = [stack.enter_context(Contestant(name)) for name in options.engines]
            for contestant, result, limit in zip(contestants, compiled, tolerances, strict=True):
                contestant.result = result = dataclasses.replace(result)
                contestant.load(job)
                if not result.failure:
                    result.error = distance(contestant.outputs, expected)
                    result.failure = "" if result.error <= limit else f"off by {result.error:.1e}"
            race(contestants, options.rounds, options.seconds)
        rows.append(Row(model.stem, threads, [contestant.result for contestant in contestants]))
        if options.floor:
            rows[-1].floor, limits = floor_ms(job)
            print(f"{model.stem}, threads={threads}, {limits}", file=sys.stderr)
    return rows


def print_costs(rows: list[Row], engines: list[str]) -> None:
    costs: dict[str, Callable[[Result], float]] = {
        "Compile, s": lambda result: result.compile_s,
        "Load and first result, s": lambda result: result.load_s,
        "Peak memory, MB": lambda result: result.peak_mb,
    }
    for title, cost in costs.items():
        print_header(title, *engines)
        for row in rows:
            print_row(row.model, *(figure(cost(result)) for result in row.results))


def plot(rows: list[Row], engines: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    canvas = Figure(figsize=(8, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = canvas.subplots()
    names = [row.model for row in rows]
    bars = [speedup(row.results) for row in rows]
    axes.bar_label(axes.barh(names, bars, color="#9ec5e8", label=engines[0]), fmt="%.2f", padding=3)
    fastest = [bar * row.results[0].ms for bar, row in zip(bars, rows, strict=True)]
    for i, (engine, marker) in enumerate(zip(engines[1:], "osD^v", strict=False), 1):
        speeds = [best / row.results[i].ms for best, row in zip(fastest, rows, strict=True)]
        axes.scatter(speeds, names, marker=marker, s=22, label=engine, zorder=3)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xlabel(f"Speed relative to the fastest peer, with {rows[0].threads} threads")
    axes.margins(x=0.08, y=0.01)
    axes.invert_yaxis()
    canvas.legend(loc="outside upper center", ncols=len(engines), frameon=False)
    canvas.savefig(path, dpi=100)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every model there")
    default_engines = ["weft", "onnxruntime", "openvino"]
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=default_engines)
    parser.add_argument("--threads", nargs="+", type=int, default=[2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="for each engine in each round")
    parser.add_argument("--floor", action="store_true", help="also estimate the machine's floor")
    parser.add_argument("--costs", action="store_true", help="also show compiling, loading, memory")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    names = options.names or sorted(path.stem for path in options.models.glob("*.onnx"))
    engines = options.engines
    print_header("Latency, ms", "Threads", "Error", *engines, "Floor", "Speed-up")
    rows: list[Row] = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for row in measure(options.models / f"{name}.onnx", Path(folder), options):
                rows.append(row)
                times = map(figure, [*(result.ms for result in row.results), row.floor])
                error = f"{row.results[0].error:.0e}"
                print_row(name, row.threads, error, *times, f"{speedup(row.results):.2f}")
    print()
    for threads in options.threads:
        mean = statistics.geometric_mean(speedup(r.results) for r in rows if r.threads == threads)
        print(f"Geometric mean of the speed-ups, threads={threads}: {mean:.2f}")
    last = [row for row in rows if row.threads == options.threads[-1]]
    for row in last:
        for engine, result in zip(engines, row.results, strict=True):
            if result.failure:
                print(f"{engine} fails on {row.model}: {result.failure.splitlines()[0]}")
    if options.costs:
        print_costs(last, engines)
    if options.plot:
        plot(last, engines, options.plot)
    sys.exit(any(row.results[0].failure for row in rows))


if __name__ == "__main__":
    main()
