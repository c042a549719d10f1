"""Usage: peer.py eager|compiled|onnxruntime MODEL.onnx

Loads one model of the suite on the GPU, in full f32 precision, and prints its latency in
milliseconds: once when it is ready, and again for each line of input. As in weft-run, a call goes
from inputs in host memory to outputs in host memory. It prints nothing if the engine is missing.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from compare import load_feed

SECONDS = 0.3
WARMUP_RUNS = 5


def torch_call(name: str, compiled: bool) -> Callable[[], object]:
    import torch
    from export import SUITE
    from torch.utils._pytree import tree_map

    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    workload = SUITE[name]()
    model = workload.model.eval().cuda()
    forward: Callable[..., torch.Tensor] = model
    if compiled:
        # Freezing folds batch normalization into the weights, as the exporter does.
        forward = torch.compile(model, options={"triton.cudagraphs": True, "freezing": True})
    inputs = [tensor.pin_memory() for tensor in workload.feed.values()]

    def call() -> object:
        outputs = forward(*(tensor.cuda(non_blocking=True) for tensor in inputs))
        # Copies that do not block go to pinned memory, which is the quickest way back.
        results = tree_map(lambda tensor: tensor.to("cpu", non_blocking=True), outputs)
        torch.cuda.synchronize()
        return results

    return call


def onnxruntime_call(model: Path) -> Callable[[], object]:
    import onnxruntime

    provider = "CUDAExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        sys.exit()
    session = onnxruntime.InferenceSession(model, providers=[(provider, {"use_tf32": 0})])
    feed = load_feed(model)
    return lambda: session.run(None, feed)


def print_latency(call: Callable[[], object]) -> None:
    for _ in range(WARMUP_RUNS):
        call()
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(1000 * statistics.median(times), flush=True)


def main() -> None:
    engine, model = sys.argv[1], Path(sys.argv[2])
    if engine == "onnxruntime":
        call = onnxruntime_call(model)
    else:
        call = torch_call(model.stem, compiled=engine == "compiled")
    print_latency(call)
    for _ in sys.stdin:
        print_latency(call)


if __name__ == "__main__":
    main()
