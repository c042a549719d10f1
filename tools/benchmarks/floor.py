"""The least time that this machine needs for a model, by direct arithmetic."""

import json
import re
import subprocess

import numpy as np
import onnx
from engines import Job


def _weft_run(job: Job, *flags: str) -> str:
    command = [job.tools / "weft-run", job.model, f"--input=@{job.inputs}", "--output="]
    once = [f"--threads={job.threads}", "--benchmark_runs=1", "--benchmark_warmup=0"]
    return subprocess.check_output([*map(str, command), *once, *flags], text=True)


def _bytes_to_read(job: Job, graph: onnx.GraphProto) -> int:
    """The inputs, and the weights except for tables of which only rows are looked up."""
    whole = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    weights = [onnx.numpy_helper.to_array(x).nbytes for x in graph.initializer if x.name in whole]
    return sum(weights) + sum(x.nbytes for x in np.load(job.inputs).values())


def floor_ms(job: Job) -> tuple[float, str]:
    """Also gives the limits that it rests on."""
    trace = job.output(".trace.json")
    # At this level every product is still a kernel of its own, without Winograd's savings.
    limits = _weft_run(job, "-O1", "--profile", f"--trace={trace}").splitlines()[0]
    events = json.loads(trace.read_text())["traceEvents"]
    operations = sum(e["args"]["operations"] for e in events if e["name"].startswith("contract"))
    graph = onnx.load(job.model).graph
    peak = float(re.findall(r"gflops=(\S+)", limits)[0])
    if any(node.op_type == "MatMulInteger" for node in graph.node):
        peak *= 4  # With VNNI. Older processors reach half of that.
    size = _bytes_to_read(job, graph)
    rates = [(int(kb) << 10, float(x)) for kb, x in re.findall(r"gbs_(\d+)KB=(\S+)", limits)]
    bandwidth = next((rate for fits, rate in rates if size <= 4 * fits), rates[-1][1])
    return max(operations / peak, size / bandwidth) / 1e6, limits
