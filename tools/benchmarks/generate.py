#!/usr/bin/env python3
"""Times greedy generation, with each engine keeping the cache in its own way.

A MODEL is a decoder as export.py or quantized.py writes it.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from engines import ENGINES, Call, Engine, Job, Weft
from race import Contestant, figure, print_header, print_row, race, speedup

Feed = dict[str, np.ndarray]
Step = Callable[[Feed], np.ndarray]  # Gives the logits.
PAST, PRESENT = "past_key_values.", "present."


@dataclass(frozen=True)
class Generation(Job):
    prompt: int = 0
    tokens: int = 0  # After the first. With none, the prompt is what is timed.


class Decoder(Engine):
    job: Generation

    def open(self) -> Callable[[], Step]:
        """Gives what starts a text, with an empty cache."""
        raise NotImplementedError

    def empty_cache(self) -> Feed:
        return {name: x[:, :, :0].copy() for name, x in self.feed.items() if name.startswith(PAST)}

    def load(self) -> Call:
        start_text = self.open()
        prompt = np.random.default_rng(0).integers(0, 30000, self.job.prompt).tolist()

        def generate() -> list[np.ndarray]:
            step, text, known = start_text(), list(prompt), 0
            self.times = [time.perf_counter()]
            for _ in range(1 + self.job.tokens):
                feed = {
                    "input_ids": np.array([text[known:]]),
                    "attention_mask": np.ones((1, len(text)), np.int64),
                    "position_ids": np.arange(known, len(text))[None],
                }
                known = len(text)
                text.append(int(step(feed)[0, -1].argmax()))
                self.times.append(time.perf_counter())
            return [np.array(text[len(prompt) :])]

        return generate

    def time(self, call: Call, seconds: float) -> float:
        if self.job.tokens == 0:
            return super().time(call, seconds)
        call()
        return 1000 * statistics.mean(np.diff(self.times[1:]).tolist())


class WeftDecoder(Decoder, Weft):
    def open(self) -> Callable[[], Step]:
        options = self.module.SessionOptions(intra_op_num_threads=self.job.threads)
        session = self.module.InferenceSession(self.job.output(".weftx"), options)

        def start_text() -> Step:
            state = session.new_state({PRESENT + "*": PAST + "*"})
            return lambda feed: state.run(None, feed)[0]

        return start_text


class OnnxRuntimeDecoder(Decoder):
    """With I/O binding, so that the cache never passes through NumPy."""

    library = "onnxruntime"

    def open(self) -> Callable[[], Step]:
        options = self.module.SessionOptions()
        options.intra_op_num_threads = self.job.threads
        options.log_severity_level = 3
        session = self.module.InferenceSession(self.job.model, options)
        empty = self.empty_cache()

        def start_text() -> Step:
            cache = [self.module.OrtValue.ortvalue_from_numpy(x) for x in empty.values()]

            def step(feed: Feed) -> np.ndarray:
                binding = session.io_binding()
                binding.bind_output("logits")
                for name, x in feed.items():
                    binding.bind_cpu_input(name, x)
                for name, value in zip(empty, cache, strict=True):
                    binding.bind_ortvalue_input(name, value)
                    binding.bind_output(name.replace(PAST, PRESENT))
                session.run_with_iobinding(binding)
                logits, *cache[:] = binding.get_outputs()
                return np.asarray(logits.numpy())

            return step

        return start_text


class OpenVinoDecoder(Decoder):
    """As a stateful model, in the form that optimum-intel makes and that its fusions expect."""

    library = "openvino"

    def open(self) -> Callable[[], Step]:
        from openvino import opset13 as ops
        from openvino._offline_transformations import apply_make_stateful_transformation

        core, empty = self.module.Core(), self.empty_cache()
        model = core.read_model(self.job.model)
        beams = ops.parameter([-1], np.int32, name="beam_idx")
        beams.output(0).set_names({"beam_idx"})
        model.add_parameters([beams])
        for name in empty:
            readers = model.input(name).get_target_inputs()
            reordered = ops.gather(model.input(name), beams, ops.constant(0))
            for reader in readers:
                reader.replace_source_output(reordered.output(0))
        apply_make_stateful_transformation(model, {x: x.replace(PAST, PRESENT) for x in empty})
        batch = ops.gather(ops.shape_of(model.input("input_ids")), np.array([0]), 0)
        shape = ops.concat([batch, np.array(next(iter(empty.values())).shape[1:])], 0)
        for node in model.get_ops():
            if node.get_type_name() == "ReadValue":
                node.set_arguments([ops.broadcast(ops.constant(np.float32(0)), shape)])
        model.validate_nodes_and_infer_types()
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "EXECUTION_MODE_HINT": "ACCURACY",
            "INFERENCE_NUM_THREADS": self.job.threads,
        }
        request = core.compile_model(model, "CPU", config).create_infer_request()

        def step(feed: Feed) -> np.ndarray:
            inputs = feed | {"beam_idx": np.zeros(1, np.int32)}
            return np.asarray(request.infer(inputs, share_inputs=True, share_outputs=True)[0])

        def start_text() -> Step:
            request.reset_state()
            return step

        return start_text


DECODERS: dict[str, type[Engine]] = {
    "weft, state": WeftDecoder,
    "onnxruntime, binding": OnnxRuntimeDecoder,
    "openvino, stateful": OpenVinoDecoder,
}
ENGINES.update(DECODERS)


def measure(job: Generation, rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        contestants = [stack.enter_context(Contestant(name)) for name in DECODERS]
        for contestant in contestants:
            contestant.load(job)
        race(contestants, rounds, seconds=0.5)
    results = [contestant.result for contestant in contestants]
    ours, theirs = (contestant.outputs for contestant in contestants[:2])
    print_row(
        job.model.stem,
        f"{job.tokens} tokens after {job.prompt}" if job.tokens else f"A prompt of {job.prompt}",
        "same" if ours and np.array_equal(ours, theirs) else "differ",
        *(figure(result.ms) for result in results),
        f"{speedup(results):.2f}",
    )
    for name, result in zip(DECODERS, results, strict=True):
        if result.failure:
            print(f"{name} fails: {result.failure}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--contexts", nargs="*", type=int, default=[16, 2000], help="to follow")
    parser.add_argument("--prompts", nargs="*", type=int, default=[128, 2000], help="to time")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    work = [(n, options.tokens) for n in options.contexts] + [(n, 0) for n in options.prompts]
    print_header("Model", "ms for a token, or the prompt", "Tokens", *DECODERS, "Speed-up")
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder:
            Weft(Job(model, Path(folder))).compile()
            for prompt, tokens in work:
                job = Generation(model, Path(folder), options.threads, prompt=prompt, tokens=tokens)
                measure(job, options.rounds)


if __name__ == "__main__":
    main()
