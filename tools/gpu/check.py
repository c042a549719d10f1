"""Checks and times Weft on this machine's GPU. run.sh starts it inside an unpacked bundle."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from compare import TOLERANCE, in_own_process, print_row, reference_outputs

TOOLS = Path("wrappers")
MODELS = Path("models")
CORES = len(os.sched_getaffinity(0))
SCHEDULES = [TOOLS / "cuda_test", "--gtest_filter=*MatchTheCpu*", "--gtest_brief=1"]
PYTHON_TESTS = [TOOLS / "python3", "-m", "pytest", "-q", "python/tests/gpu_test.py"]
PEERS = ["eager", "compiled", "onnxruntime"]
Command = Sequence[str | Path]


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


def prepare(name: str) -> tuple[Command, float]:
    """Exports and compiles a model. Gives the command that runs it, and its relative L2 error."""
    model = MODELS / f"{name}.onnx"
    if not model.exists():
        run([sys.executable, "tools/benchmarks/export.py", MODELS, name]).check_returncode()
    executable, outputs = model.with_suffix(".weftx"), model.with_suffix(".out.npz")
    subprocess.check_call([TOOLS / "weft-compile", model, "--target=cuda", "-o", executable])
    command: Command = [TOOLS / "weft-run", executable, f"--input=@{model.with_suffix('.npz')}"]
    subprocess.check_call([*command, f"--output=@{outputs}"])
    actual = np.load(outputs)
    expected = in_own_process(reference_outputs, model).items()
    errors = [np.linalg.norm(actual[k] - v) / np.linalg.norm(v) for k, v in expected]
    return command, float(np.max(errors))


class Peer:
    """A process of peer.py, which loads at once and then times itself on request."""

    def __init__(self, engine: str, name: str) -> None:
        command = [sys.executable, "tools/gpu/peer.py", engine, str(MODELS / f"{name}.onnx")]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)

    def read(self) -> float:
        assert self.process.stdout
        return float(self.process.stdout.readline() or "nan")

    def time(self) -> float:
        if self.process.poll() is None:
            print(file=self.process.stdin)
        return self.read()


def time_weft(command: Command) -> float:
    result = run([*command, "--benchmark", "--benchmark_seconds=0.3"])
    return float(re.findall(r"p50_ms=(\S+)", result.stdout)[0])


def benchmark(names: list[str], rounds: int) -> bool:
    with ThreadPoolExecutor() as pool:
        # PyTorch's peers build their own models, and take the longest to get ready.
        peers = [[Peer(engine, name) for engine in PEERS[:2]] for name in names]
        prepared = list(pool.map(prepare, names))
    for name, some in zip(names, peers, strict=True):
        some += [Peer(engine, name) for engine in PEERS[2:]]
    for some in peers:
        for peer in some:
            peer.read()
    header = ["Model", "Error", *(f"{engine}, ms" for engine in ["weft", *PEERS]), "Speed-up"]
    print_row(*header)
    print_row(*["---"] * len(header))
    for name, (command, error), some in zip(names, prepared, peers, strict=True):
        samples = [[time_weft(command), *(peer.time() for peer in some)] for _ in range(rounds)]
        times = [statistics.median(column) for column in zip(*samples, strict=True)]
        speedup = np.nanmin(times[1:]) / times[0]
        print_row(name, f"{error:.0e}", *(f"{t:.3f}" for t in times), f"{speedup:.2f}")
        for peer in some:
            peer.process.communicate()
    return all(error <= TOLERANCE for _, error in prepared)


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
