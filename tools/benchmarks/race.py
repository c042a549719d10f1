"""Checks and times engines side by side, each in a process of its own."""

import math
import multiprocessing
import os
import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from engines import ENGINES, Call, Engine, Job

TOLERANCE = 1e-4
PATIENCE_SECONDS = 180
# An engine that is this far behind after one round sits out the others.
HOPELESS = 4

_loaded: tuple[Engine, Call]  # In a contestant's process.


def _cpu_seconds() -> float:
    """Of all threads, and of the child processes that have ended."""
    return sum(os.times()[:4])


def _compile(name: str, job: Job) -> tuple[float, float]:
    engine = ENGINES[name](job)
    start, cpu_start = time.perf_counter(), _cpu_seconds()
    engine.compile()
    return time.perf_counter() - start, _cpu_seconds() - cpu_start


def _load(name: str, job: Job) -> tuple[float, list[np.ndarray], float]:
    global _loaded
    engine = ENGINES[name](job)
    start = time.perf_counter()
    _loaded = engine, engine.load()
    outputs = _loaded[1]()
    seconds = time.perf_counter() - start
    del outputs
    outputs = _loaded[1]()
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, [np.asarray(x) for x in outputs], int(kilobytes) / 1024


def _time(seconds: float) -> float:
    engine, call = _loaded
    return engine.time(call, seconds)


def _with_call(function: Callable[[Call], float]) -> float:
    return function(_loaded[1])


def _plainly(function: Callable[..., Any], *arguments: object) -> Any:
    """The exceptions of libraries do not all survive the way to another process."""
    try:
        return function(*arguments)
    except Exception as error:
        raise RuntimeError(f"{type(error).__name__}: {error}") from None


def distance(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest relative L2 error of any output."""

    def error(a: np.ndarray, e: np.ndarray) -> float:
        if a.shape != e.shape:
            return math.inf
        difference = float(np.linalg.norm(a.astype(np.float64) - e))
        return difference and difference / float(np.linalg.norm(e.astype(np.float64)))

    return float(np.max([error(a, e) for a, e in zip(actual, expected, strict=False)]))


@dataclass
class Result:
    """NaN stands for what was not measured."""

    failure: str = ""
    compile_s: float = math.nan
    compile_cpu_s: float = math.nan
    load_s: float = math.nan  # With the first result.
    peak_mb: float = math.nan
    error: float = math.nan
    ms: float = math.nan


class Contestant:
    """One engine's process. A step that fails is recorded, and ends its part in the race."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.result = Result()
        self.outputs: list[np.ndarray] = []
        self._pool = multiprocessing.get_context("spawn").Pool(1)

    def __enter__(self) -> "Contestant":
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.terminate()

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        if self.result.failure:
            return None
        try:
            return self._pool.apply_async(_plainly, (function, *arguments)).get(PATIENCE_SECONDS)
        except (RuntimeError, multiprocessing.TimeoutError) as error:
            self.result.failure = str(error)[:200] or f"no answer in {PATIENCE_SECONDS} s"
            return None

    def compile(self, job: Job) -> None:
        if ENGINES[self.name].compiles and (answer := self._ask(_compile, self.name, job)):
            self.result.compile_s, self.result.compile_cpu_s = answer

    def load(self, job: Job) -> None:
        if answer := self._ask(_load, self.name, job):
            self.result.load_s, self.outputs, self.result.peak_mb = answer

    def time(self, seconds: float) -> float:
        return float(self._ask(_time, seconds) or math.nan)

    def apply(self, function: Callable[[Call], float]) -> float:
        """Gives `function` the loaded model, in its process."""
        answer = self._ask(_with_call, function)
        return math.nan if answer is None else float(answer)


def reference_outputs(model: Path) -> list[np.ndarray]:
    with Contestant("reference") as reference:
        reference.load(Job(model, model.parent))
        if reference.result.failure:
            raise RuntimeError(f"{model}: {reference.result.failure}")
        return reference.outputs


def race(contestants: Sequence[Contestant], rounds: int, seconds: float) -> None:
    """Sets each one's `ms` to the median of alternating rounds."""
    times = [[contestant.time(seconds)] for contestant in contestants]
    best = np.nanmin([math.inf, *(own[0] for own in times)])
    for _ in range(rounds - 1):
        for contestant, own in zip(contestants, times, strict=True):
            if own[0] < HOPELESS * best:
                own.append(contestant.time(seconds))
    for contestant, own in zip(contestants, times, strict=True):
        contestant.result.ms = statistics.median(own)


def speedup(results: Sequence[Result]) -> float:
    """Of the first over the fastest of the others."""
    peers = [result.ms for result in results[1:] if not math.isnan(result.ms)]
    return min(peers, default=math.nan) / results[0].ms


def figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3g}" if value < 1000 else f"{value:.0f}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: object) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
