"""Whole models, exported or as published, against unoptimized ONNX Runtime."""

import os
import subprocess
from pathlib import Path

import huggingface_hub
import models
import numpy as np
import onnx
import onnxruntime
import pytest
import weft

TOLERANCE = 1e-4
DECODERS = ["gpt2_decode", "llama_decode"]
FLOAT_MODELS = ["resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "convnext_tiny"]
FLOAT_MODELS += [
    "vit_base",
    "bert_base",
    "minilm",
    "minilm_short",
    "whisper_encoder",
    "lstm",
    "mlp_tiny",
]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def reference(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options)


def distance(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    difference = np.linalg.norm(actual.astype(np.float64) - expected)
    return difference / np.linalg.norm(expected) if difference else 0


class Pair:
    """One model in both engines."""

    def __init__(self, model, executable=None):
        self.weft, self.peer = weft.InferenceSession(executable or model), reference(model)
        self.inputs = {port.name: port for port in self.peer.get_inputs()}
        assert [port.name for port in self.weft.get_inputs()] == list(self.inputs)

    def check(self, feed, tolerance=TOLERANCE):
        """Returns Weft's outputs by name. It drops the inputs that the model does not have."""
        feed = {name: feed[name] for name in self.inputs}
        names = [port.name for port in self.peer.get_outputs()]
        outputs = dict(zip(names, self.weft.run(names, feed), strict=True))
        for name, expected in zip(names, self.peer.run(names, feed), strict=True):
            assert distance(outputs[name], expected) <= tolerance, name
        return outputs


def timed_feed(model):
    return dict(np.load(model.with_suffix(".npz")))


def sentences(random, batch, length):
    """Every row but the first is padded."""
    lengths = np.append(length, random.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = random.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def compiled(model, folder, *flags):
    executable = folder / "model.weftx"
    compiler = Path(os.environ["WEFT_TOOLS"], "weft-compile")
    subprocess.run([compiler, model, "-o", executable, *flags], check=True)
    return executable


def empty_cache(inputs, batch):
    return {
        name: np.zeros((batch, port.shape[1], 0, port.shape[3]), np.float32)
        for name, port in inputs.items()
        if name.startswith("past_key_values")
    }


def check_decoding(pair, random, batch, steps):
    """Starts with an empty cache and feeds back Weft's own. `steps` are the numbers of tokens."""
    cache = empty_cache(pair.inputs, batch)
    past = 0
    for new in steps:
        mask = np.ones((batch, past + new), np.int64)
        mask[1:, 1:3] = 0
        feed = {
            "input_ids": random.integers(0, 40000, (batch, new)),
            "attention_mask": mask,
            "position_ids": np.tile(np.arange(past, past + new), (batch, 1)),
            "use_cache_branch": np.array([past > 0]),
        }
        outputs = pair.check(feed | cache)
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        past += new


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_benchmark(name):
    model = models.benchmark(name)
    Pair(model).check(timed_feed(model))


def check_quantized(model, original, feed):
    """Quantization amplifies last-bit differences, so what counts is the distance from f32."""
    exact, ours, theirs = (
        session.run(None, feed)[0]
        for session in (reference(original), weft.InferenceSession(model), reference(model))
    )
    assert distance(ours, exact) <= 1.1 * distance(theirs, exact)


def test_quantized_benchmark():
    model = models.benchmark("minilm_int8")
    check_quantized(model, models.benchmark("minilm"), timed_feed(model))


@pytest.mark.parametrize(
    "name, recipe",
    [(name, "optimized") for name in ["minilm", "vit_base", *DECODERS]]
    + [(name, "int4_level0") for name in ["minilm", *DECODERS]],
)
def test_derived_model_in_floats(name, recipe):
    model = models.derived(name, recipe)
    Pair(model).check(timed_feed(model))


@pytest.mark.parametrize(
    "name, recipe",
    [(name, "optimized_dynamic") for name in ["minilm", "vit_base", "lstm", "gpt2_decode"]]
    + [(name, "int4_level4") for name in ["minilm", *DECODERS]]
    + [("minilm", "int4_f16")]
    + [
        (name, recipe)
        for name in ["resnet50", "mobilenet_v2", "efficientnet_b0", "minilm"]
        for recipe in ["qdq", "qoperator"]
    ],
)
def test_derived_model_in_integers(name, recipe):
    model = models.derived(name, recipe)
    check_quantized(model, models.benchmark(name), timed_feed(model))


@pytest.mark.parametrize("recipe", ["qdq", "qoperator"])
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2"])
def test_static_quantization_gives_the_same_bits_on_every_processor(name, recipe, tmp_path):
    model = models.derived(name, recipe)
    native, *others = (
        weft.InferenceSession(compiled(model, tmp_path, f"--cpu={cpu}")).run(
            None, timed_feed(model)
        )
        for cpu in ["native", "x86-64-v3", "x86-64-v2"]
    )
    for outputs in others:
        np.testing.assert_array_equal(outputs, native)


def test_published_variants_of_minilm(random):
    repository = "Xenova/all-MiniLM-L6-v2"
    files = huggingface_hub.list_repo_files(repository)
    variants = [file for file in files if file.startswith("onnx/model_") and "bnb4" not in file]
    assert variants
    original = models.from_hub(repository, "onnx/model.onnx")
    for file in variants:
        check_quantized(models.from_hub(repository, file), original, sentences(random, 8, 33))


def test_halved_minilm():
    """ONNX Runtime computes most of it in f32, whereas Weft rounds each operator's result."""
    model = models.derived("minilm", "f16")
    Pair(model).check(timed_feed(model), tolerance=2 * float(np.finfo(np.float16).eps))


def test_greedy_generation_with_state():
    model = models.exported("HuggingFaceTB/SmolLM2-135M-Instruct")
    state = weft.InferenceSession(model).new_state({"present.*": "past_key_values.*"})
    peer = reference(model)
    cache = empty_cache({port.name: port for port in peer.get_inputs()}, 1)
    text, known = [6403, 1980, 253, 655], 0
    for _ in range(128):
        feed = {
            "input_ids": np.array([text[known:]]),
            "attention_mask": np.ones((1, len(text)), np.int64),
            "position_ids": np.arange(known, len(text))[None],
        }
        (ours,), (theirs, *present) = state.run(None, feed), peer.run(None, feed | cache)
        assert distance(ours, theirs) <= TOLERANCE
        assert ours[0, -1].argmax() == theirs[0, -1].argmax()
        cache, known = dict(zip(cache, present, strict=True)), len(text)
        text.append(ours[0, -1].argmax())


@pytest.mark.parametrize("name", DECODERS)
def test_benchmark_decoder(name, random):
    model = models.benchmark(name)
    pair = Pair(model)
    pair.check(timed_feed(model))
    for batch, steps in (1, [1, 1]), (1, [67, 1]), (2, [9, 1, 3]):
        check_decoding(pair, random, batch, steps)


@pytest.mark.parametrize("name", ["minilm", "gpt2"])
def test_dynamo_transformer(name, random):
    pair = Pair(models.dynamo(name))
    for batch, length in (1, 1), (1, 37), (3, 20):
        pair.check(sentences(random, batch, length))


def test_dynamo_resnet(random):
    pair = Pair(models.dynamo("resnet18"))
    for batch in 1, 3:
        pair.check({"input": random.standard_normal((batch, 3, 224, 224), np.float32)})


def test_minilm_is_one_executable_for_all_sizes(random, tmp_path):
    model = models.from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    pair = Pair(model, compiled(model, tmp_path))
    for batch, length in (
        (1, 1),
        (1, 2),
        (1, 7),
        (2, 1),
        (2, 16),
        (3, 33),
        (8, 65),
        (17, 5),
        (1, 512),
    ):
        pair.check(sentences(random, batch, length))


@pytest.mark.parametrize("rate, size", [(16000, 576), (8000, 288)])
def test_silero_vad(rate, size, random):
    pair = Pair(models.silero_vad())
    for batch in 1, 3:
        state = np.zeros((2, batch, 128), np.float32)
        for chunk in range(8):
            seconds = np.arange(chunk * size, (chunk + 1) * size) / rate
            voice = sum(np.sin(2 * np.pi * 140 * k * seconds) / k for k in range(1, 12))
            sound = (voice / 5 + random.normal(0, 0.02, (batch, size))).astype(np.float32)
            state = pair.check({"input": sound, "state": state, "sr": np.array(rate)})["stateN"]


def test_merged_decoder(random):
    pair = Pair(models.merged_distilgpt2())
    for batch, steps in (1, [12, 1, 1]), (2, [5, 1]):
        check_decoding(pair, random, batch, steps)


def test_piper(random):
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    pair = Pair(models.from_hub("rhasspy/piper-voices", file))
    for length in 9, 40:
        feed = {"input": random.integers(14, 60, (1, length)), "input_lengths": np.array([length])}
        pair.check(feed | {"scales": np.array([0, 1, 0], np.float32)})  # No noise.
    noisy = feed | {"scales": np.array([0.667, 1, 0], np.float32)}
    assert distance(*(pair.weft.run(None, noisy)[0] for _ in range(2))) > 0.01


def log_spectrogram(sound):
    frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), 1024)[::256]
    return np.log(np.abs(np.fft.rfft(frames * np.hanning(1024))) + 1e-5).ravel()


def test_kokoro(random, tmp_path):
    model = models.from_hub("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    feed = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
        "style": random.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    # It takes the phases of bins that hold only rounding noise, so no two engines agree closely.
    pair = Pair(model)
    (ours,), (theirs,) = pair.weft.run(None, feed), pair.peer.run(None, feed)
    assert ours.shape == theirs.shape
    assert np.corrcoef(log_spectrogram(ours), log_spectrogram(theirs))[0, 1] > 0.9

    # With noise in place of that analysis, all the rest must match.
    proto = onnx.load(model)
    (stft,) = (node for node in proto.graph.node if node.op_type == "STFT")
    proto.graph.node.remove(stft)
    bins = random.normal(0, 0.1, (1, ours.size // 5 + 1, 11, 2)).astype(np.float32)
    proto.graph.input.append(
        onnx.helper.make_tensor_value_info(stft.output[0], onnx.TensorProto.FLOAT, bins.shape)
    )
    onnx.save(proto, tmp_path / "stable.onnx")
    Pair(tmp_path / "stable.onnx").check(feed | {stft.output[0]: bins})
