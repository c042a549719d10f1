"""Checks and times Weft on this machine's GPU. run.sh starts it inside an unpacked bundle."""

import argparse
import contextlib
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from engines import Job
from race import (
    TOLERANCE,
    Contestant,
    distance,
    figure,
    print_header,
    print_row,
    race,
    reference_outputs,
    speedup,
)

TOOLS = Path("wrappers")
MODELS = Path("models")
COMPILED = Path("compiled")
Command = Sequence[str | Path]
CORES = len(os.sched_getaffinity(0))
SCHEDULES: Command = [TOOLS / "cuda_test", "--gtest_filter=*MatchTheCpu*", "--gtest_brief=1"]
PYTHON_TESTS: Command = [TOOLS / "python3", "-m", "pytest", "-q", "python/tests/gpu_test.py"]
ENGINES = ["weft-run", "torch", "torch.compile", "onnxruntime"]


def run(command: Command, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env=os.environ | variables,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )


def report(title: str, result: subprocess.CompletedProcess[str]) -> bool:
    print(f"{title}: {'FAILED' if result.returncode else 'passed'}\n{result.stdout[-3000:]}")
    return result.returncode == 0


def passing(folders: list[str], *flags: str) -> set[str]:
    """The case folders that weft-diff passes. Prints what it says of the others on a GPU."""
    shares = [[TOOLS / "weft-diff", *flags, *folders[i::CORES]] for i in range(CORES)]
    with ThreadPoolExecutor(CORES) as pool:
        text = "".join(result.stdout for result in pool.map(run, filter(None, shares)))
    if flags:
        print(*re.findall(r"(?m)^(?:DIFFER|ERROR).*(?:\n .*)?", text)[:20], sep="\n")
    return set(re.findall(r"(?m)^PASS\s+(\S+)", text))


def conformance(target: str) -> bool:
    """Whatever passes on the CPU, of ONNX's tests and the cases, must pass on `target`."""
    models = [*Path("data").glob("*/*/model.onnx"), *Path("testdata").glob("*/*/model.onnx*")]
    expected = sorted(passing([str(model.parent) for model in models]))
    good = bool(expected)
    for level in ["-O3", "-O0"]:
        passed = passing(expected, f"--target={target}", "--gpu=sm_90", level)
        print(f"{target} {level}: {len(passed)} of the {len(expected)} that pass on the CPU")
        good &= len(passed) == len(expected)
    return good


def huge_tensor() -> bool:
    """Unfused, this makes two tensors of over 2^31 elements, and then finds a place in one."""
    model = Path("huge.onnxtxt")
    model.write_text("""<ir_version: 8, opset_import: ["": 17]>
        main (uint8[1] x, int64[1] n, uint8[1] last) => (int64[1] y) {
          wide = Expand(x, n)  joined = Concat<axis=0>(wide, last)  y = ArgMax(joined) }""")
    size = f"1xi64={2**31 + 5}"
    inputs = [f"--input={value}" for value in ["1xui8=1", size, "1xui8=2"]]
    command: Command = [TOOLS / "weft-run", model, "--target=cuda", "-O0", *inputs]
    return report("huge tensor", run([*command, f"--expected_output={size}"]))


def sanitizer() -> bool:
    def check(tool: str) -> bool:
        flags = [f"--tool={tool}", "--error-exitcode=1", "--target-processes=all"]
        return report(tool, run(["compute-sanitizer", *flags, *SCHEDULES], WEFT_TEST_TARGET="cuda"))

    with ThreadPoolExecutor() as pool:
        return all(list(pool.map(check, ["memcheck", "racecheck", "synccheck"])))


def benchmark(names: list[str], rounds: int) -> bool:
    def export(name: str) -> None:
        if not (MODELS / f"{name}.onnx").exists():
            run([sys.executable, "tools/benchmarks/export.py", MODELS, name]).check_returncode()

    def prepare(name: str, engine: str) -> Contestant:
        job = Job(MODELS / f"{name}.onnx", COMPILED, target="cuda", tools=TOOLS)
        contestant = stack.enter_context(Contestant(engine))
        contestant.compile(job)
        contestant.load(job)
        return contestant

    COMPILED.mkdir(exist_ok=True)
    good = True
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(names) * len(ENGINES)) as pool:
        list(pool.map(export, names))
        pending = [[pool.submit(prepare, name, engine) for engine in ENGINES] for name in names]
        references = list(pool.map(reference_outputs, (MODELS / f"{x}.onnx" for x in names)))
        fields = [[future.result() for future in row] for row in pending]
        print_header("Latency, ms", "Error", *ENGINES, "Speed-up")
        for name, expected, contestants in zip(names, references, fields, strict=True):
            race(contestants, rounds, seconds=0.2)
            results = [contestant.result for contestant in contestants]
            error = math.inf if results[0].failure else distance(contestants[0].outputs, expected)
            good &= error <= TOLERANCE
            times = (figure(result.ms) for result in results)
            print_row(name, f"{error:.0e}", *times, f"{speedup(results):.2f}")
        print(*{f"{c.name}: {c.result.failure}" for f in fields for c in f if c.result.failure})
    return good


def main() -> None:
    steps: dict[str, Callable[[], bool]] = {
        "schedules": lambda: report("schedules", run(SCHEDULES, WEFT_TEST_TARGET="cuda")),
        "huge": huge_tensor,
        "python": lambda: report("python", run(PYTHON_TESTS)),
        "conformance": lambda: conformance("cuda"),
        "simulator": lambda: conformance("cuda-sim"),
        "sanitizer": sanitizer,
        "benchmark": lambda: benchmark(options.models, options.rounds),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"default: {', '.join(steps)}")
    default_models = ["resnet18", "resnet50", "mobilenet_v2", "bert_base", "minilm"]
    parser.add_argument("--models", nargs="+", default=default_models)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]).stdout)
    failed = []
    for name in options.steps or steps:
        start = time.perf_counter()
        if not steps[name]():
            failed.append(name)
        print(f"{name} took {time.perf_counter() - start:.0f} s")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
