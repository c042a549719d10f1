"""Weft and its peers behind one interface, each set up as its documentation advises for latency.

An engine imports its library when it is made, so that no timing includes that.
"""

import importlib
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

TOOLS = Path(__file__).parents[2] / "bazel-bin/tools"
Call = Callable[[], Sequence[Any]]

# Its reports would leave the machine, from a thread that runs during the timings.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@dataclass(frozen=True)
class Job:
    """NAME.onnx, with its inputs in NAME.npz."""

    model: Path
    folder: Path  # For compiled files.
    threads: int = 0
    target: str = "cpu"
    tools: Path = TOOLS

    @property
    def inputs(self) -> Path:
        return self.model.with_suffix(".npz")

    def output(self, suffix: str) -> Path:
        return self.folder / (self.model.stem + suffix)


class Engine:
    library = "numpy"
    compiles = False

    def __init__(self, job: Job) -> None:
        self.job = job
        self.module: Any = importlib.import_module(self.library)
        self.feed: dict[str, np.ndarray] = dict(np.load(job.inputs))

    def compile(self) -> None:
        """Writes what `load` reads, which may run in another process."""

    def load(self) -> Call:
        raise NotImplementedError

    def time(self, call: Call, seconds: float) -> float:
        """The median of a call's milliseconds. Short calls are timed in groups."""

        def time_group(size: int) -> float:
            start = time.perf_counter()
            for _ in range(size):
                call()
            return (time.perf_counter() - start) / size

        warm = time_group(1)
        size = max(1, round(1e-4 / warm))
        times = [time_group(size)]
        while sum(times) * size < seconds:
            times.append(time_group(size))
        return 1000 * statistics.median(times)

    def model_of_fixed_sizes(self) -> Any:
        """For the compilers that do better with them."""
        import onnx

        model = onnx.load(self.job.model)
        for port in model.graph.input:
            dimensions = port.type.tensor_type.shape.dim
            for dimension, size in zip(dimensions, self.feed[port.name].shape, strict=True):
                dimension.dim_value = size
        for port in model.graph.output:
            port.type.tensor_type.ClearField("shape")
        return onnx.shape_inference.infer_shapes(model, data_prop=True)


class WeftRun(Engine):
    """Through the tools."""

    compiles = True

    def compile(self) -> None:
        job = self.job
        flags = [f"--target={job.target}", "-o", job.output(".weftx")]
        subprocess.run([job.tools / "weft-compile", job.model, *map(str, flags)], check=True)

    def run(self, *flags: str) -> str:
        job = self.job
        threads = [f"--threads={job.threads}"] if job.threads else []
        command = [job.tools / "weft-run", job.output(".weftx"), f"--input=@{job.inputs}"]
        return subprocess.check_output([*map(str, command), *threads, *flags], text=True)

    def load(self) -> Call:
        def call() -> list[np.ndarray]:
            self.run(f"--output=@{self.job.output('.npz')}")
            return list(np.load(self.job.output(".npz")).values())

        return call

    def time(self, call: Call, seconds: float) -> float:
        report = self.run("--benchmark", f"--benchmark-seconds={seconds}")
        return float(re.findall(r"p50_ms=(\S+)", report)[0])


class Weft(Engine):
    library = "weft"
    compiles = True

    def compile(self) -> None:
        WeftRun(self.job).compile()

    def source(self) -> Path:
        return self.job.output(".weftx")

    def load(self) -> Call:
        options = self.module.SessionOptions(intra_op_num_threads=self.job.threads)
        session = self.module.InferenceSession(self.source(), options)
        feed = self.feed
        return lambda: session.run(None, feed)


class WeftCached(Weft):
    """Opens the ONNX file, which the compile cache has seen."""

    def compile(self) -> None:
        self.load()

    def source(self) -> Path:
        os.environ["WEFT_CACHE_DIR"] = str(self.job.folder)
        return self.job.model


class OnnxRuntime(Engine):
    library = "onnxruntime"
    level = "ORT_ENABLE_ALL"

    def load(self) -> Call:
        options = self.module.SessionOptions()
        options.intra_op_num_threads = self.job.threads
        options.graph_optimization_level = getattr(self.module.GraphOptimizationLevel, self.level)
        options.log_severity_level = 3
        name = f"{self.job.target.upper()}ExecutionProvider"
        if name not in self.module.get_available_providers():
            raise RuntimeError(f"it has no {name}")
        provider = name, {"use_tf32": 0} if self.job.target == "cuda" else {}
        session = self.module.InferenceSession(self.job.model, options, providers=[provider])
        feed = self.feed
        return lambda: session.run(None, feed)


class Reference(OnnxRuntime):
    level = "ORT_DISABLE_ALL"


class OpenVino(Engine):
    library = "openvino"

    def load(self) -> Call:
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "EXECUTION_MODE_HINT": "ACCURACY",
            "INFERENCE_NUM_THREADS": self.job.threads,
        }
        compiled = self.module.Core().compile_model(self.job.model, "CPU", config)
        request, feed = compiled.create_infer_request(), self.feed
        return lambda: request.infer(feed, share_inputs=True, share_outputs=True).to_tuple()


class Tvm(Engine):
    """Its default pipeline. Tuning would take hours for each model."""

    library = "tvm"
    compiles = True

    def compile(self) -> None:
        from tvm import relax
        from tvm.relax.frontend.onnx import from_onnx

        tvm = self.module
        target = tvm.target.Target(
            {"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()}
        )
        program = relax.transform.DecomposeOpsForInference()(from_onnx(self.model_of_fixed_sizes()))
        built = tvm.compile(program, target, relax_pipeline=relax.get_default_pipeline(target))
        built.export_library(str(self.job.output(".so")))

    def load(self) -> Call:
        from tvm import relax

        os.environ["TVM_NUM_THREADS"] = str(self.job.threads)
        runtime = self.module.runtime
        library = runtime.load_module(str(self.job.output(".so")))
        main = relax.VirtualMachine(library, self.module.cpu())["main"]
        inputs = [runtime.tensor(x) for x in self.feed.values()]

        def call() -> list[np.ndarray]:
            result = main(*inputs)
            return [x.numpy() for x in ([result] if hasattr(result, "numpy") else result)]

        return call


class Iree(Engine):
    library = "iree.runtime"
    compiles = True

    def compile(self) -> None:
        import onnx

        model = self.model_of_fixed_sizes()
        model.graph.name = "main"
        fixed, text = self.job.output(".fixed.onnx"), self.job.output(".mlir")
        onnx.save(model, fixed)
        programs = Path(sys.executable).parent
        subprocess.run([programs / "iree-import-onnx", fixed, "-o", text], check=True)
        flags = [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
            "--iree-llvmcpu-target-cpu=host",
            "--iree-opt-level=O3",
            "--iree-opt-data-tiling",
        ]
        command = [programs / "iree-compile", text, "-o", self.job.output(".vmfb")]
        subprocess.run([*map(str, command), *flags], check=True, capture_output=True)

    def load(self) -> Call:
        self.module.flags.parse_flags(f"--task_topology_group_count={self.job.threads}")
        driver = "local-task" if self.job.threads > 1 else "local-sync"
        main = self.module.load_vm_flatbuffer_file(
            str(self.job.output(".vmfb")), driver=driver
        ).main
        inputs = list(self.feed.values())

        def call() -> list[np.ndarray]:
            result = main(*inputs)
            return [x.to_host() for x in (result if isinstance(result, tuple) else [result])]

        return call


class TorchEager(Engine):
    """On a GPU in full f32, from host memory to host memory. It builds its own model."""

    library = "torch"

    def optimize(self, model: Any) -> Any:
        return model

    def load(self) -> Call:
        from export import SUITE, build
        from torch.utils._pytree import tree_leaves

        torch = self.module
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        forward = self.optimize(build(SUITE[self.job.model.stem]).model.eval().cuda())
        inputs = [torch.from_numpy(x).pin_memory() for x in self.feed.values()]

        def call() -> list[Any]:
            outputs = tree_leaves(forward(*(x.cuda(non_blocking=True) for x in inputs)))
            # Copies that do not block go to pinned memory, which is the quickest way back.
            results = [x.to("cpu", non_blocking=True) for x in outputs]
            torch.cuda.synchronize()
            return results

        for _ in range(3):  # Graphs are recorded after a warm-up.
            call()
        return call


class TorchCompiled(TorchEager):
    def optimize(self, model: Any) -> Any:
        # Freezing folds batch normalization into the weights, as the exporter does.
        return self.module.compile(model, options={"triton.cudagraphs": True, "freezing": True})


ENGINES: dict[str, type[Engine]] = {
    "weft": Weft,
    "weft-cached": WeftCached,
    "weft-run": WeftRun,
    "onnxruntime": OnnxRuntime,
    "reference": Reference,
    "openvino": OpenVino,
    "tvm": Tvm,
    "iree": Iree,
    "torch": TorchEager,
    "torch.compile": TorchCompiled,
}
