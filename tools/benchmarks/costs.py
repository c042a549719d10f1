#!/usr/bin/env python3
"""Measures what engines cost besides latency. MODELS is as for compare.py, which checks outputs.

compile: the seconds that a compiler takes, by the clock and in CPU time.
load:    the seconds to the first result and the peak memory, as medians over fresh processes.
share:   the CPU time of an idle session, and how a second busy process slows the first.
"""

import argparse
import dataclasses
import functools
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from engines import ENGINES, Call, Job
from race import Contestant, Result, figure, print_header, print_row

SECONDS = 1.0


def compiled(engine: str, job: Job) -> Result:
    with Contestant(engine) as compiler:
        compiler.compile(job)
    if failure := compiler.result.failure:
        print(f"{engine} fails on {job.model.stem}: {failure.splitlines()[0]}", file=sys.stderr)
    return compiler.result


def compile_costs(engine: str, job: Job, rounds: int) -> list[float]:
    result = compiled(engine, job)
    return [result.compile_s, result.compile_cpu_s]


def load_costs(engine: str, job: Job, rounds: int) -> list[float]:
    start = compiled(engine, job)
    results = []
    for _ in range(rounds):
        with Contestant(engine) as contestant:
            contestant.result = dataclasses.replace(start)
            contestant.load(job)
        results.append(contestant.result)
    return [
        statistics.median(result.load_s for result in results),
        statistics.median(result.peak_mb for result in results),
    ]


def idle_cpu_ms(call: Call) -> float:
    """In the second that follows a call."""
    call()
    start = time.process_time()
    time.sleep(SECONDS)
    return 1000 * (time.process_time() - start)


def mean_ms(call: Call) -> float:
    """A median would hide the calls that wait for a thread without a core."""
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        call()
        calls += 1
    return 1000 * elapsed / calls


def share_costs(engine: str, job: Job, rounds: int) -> list[float]:
    compiled(engine, job)
    with Contestant(engine) as one, Contestant(engine) as other, ThreadPoolExecutor() as threads:
        one.load(job)
        other.load(job)
        time_one = functools.partial(Contestant.apply, function=mean_ms)
        alone, shared = [], []
        for _ in range(rounds):
            alone.append(time_one(one))
            shared.append(statistics.mean(threads.map(time_one, [one, other])))
        return [one.apply(idle_cpu_ms), statistics.median(alone), statistics.median(shared)]


# The function, its columns, and the default engines.
KINDS = {
    "compile": (compile_costs, ["s", "CPU s"], ["weft", "tvm", "iree"]),
    "load": (load_costs, ["s", "MB"], ["weft", "weft-cached", "onnxruntime"]),
    "share": (share_costs, ["idle CPU ms", "alone ms", "shared ms"], ["weft", "onnxruntime"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every model there")
    parser.add_argument("--engines", nargs="+", choices=ENGINES)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="for load and share")
    options = parser.parse_args()
    measure, columns, default_engines = KINDS[options.kind]
    engines = options.engines or default_engines
    print_header("Model", *(f"{engine}, {column}" for column in columns for engine in engines))
    for name in options.names or sorted(path.stem for path in options.models.glob("*.onnx")):
        with tempfile.TemporaryDirectory() as folder:
            job = Job(options.models / f"{name}.onnx", Path(folder), options.threads)
            costs = [measure(engine, job, options.rounds) for engine in engines]
        print_row(name, *(figure(cost) for column in zip(*costs, strict=True) for cost in column))


if __name__ == "__main__":
    main()
