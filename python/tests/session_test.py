"""The session's methods and options."""

import json
import os
import queue
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import weft
from numpy.testing import assert_array_equal

A = np.arange(6, dtype=np.float32).reshape(3, 2)
FEED = {"a": A, "b": 10 * A}
NEGATE = "g (float[n] x) => (float[n] y) { y = Neg(x) }"
RANDOM = "g () => (float[8] y) { y = RandomUniform<shape = [8]>() }"


def test_outputs_come_in_the_order_asked(add):
    assert_array_equal(add.run(None, FEED), [11 * A, -A])
    assert_array_equal(add.run([], FEED), [11 * A, -A])
    assert_array_equal(add.run(("minus", "sum", "minus"), FEED), [-A, 11 * A, -A])
    feed = types.MappingProxyType(FEED)
    options = weft.RunOptions()
    assert_array_equal(add.run(output_names=["minus"], input_feed=feed, run_options=options), [-A])


@pytest.mark.parametrize(
    "outputs, feed, message",
    [
        (["x"], FEED, r"no output 'x'; the model gives \['sum', 'minus'\]"),
        ("sum", FEED, "must be a list"),
        (None, {"a": A}, "input 'b' .* is missing"),
        (None, {"a": A, "c": A}, "no input 'c'; the model takes 'a', 'b'"),
        (None, {"a": A, 1: A}, "a name must be a str"),
        (None, {"a": A, "b": None}, "input 'b' .* is missing"),
        (None, {"a": A, "b": A.astype(np.float64)}, r"must be f32\[n,2\], but is f64\[3,2\]"),
        (None, {"a": A, "b": A.T}, "dimension 1 differs"),
        (None, {"a": A, "b": A.astype(np.complex64)}, "input 'b': .* complex64"),
        (None, {"a": A, "b": [[1, 2], [3]]}, "input 'b': .*inhomogeneous"),
        (None, {"a": A, "b": object()}, "input 'b': .* only str or bytes"),
    ],
)
def test_a_bad_call_names_its_cause(add, outputs, feed, message):
    with pytest.raises(weft.InvalidArgument, match=message):
        add.run(outputs, feed)
    assert_array_equal(add.run(["sum"], FEED), [11 * A])


def test_a_bad_model_names_its_cause(tmp_path, open_model):
    with pytest.raises(weft.InvalidArgument, match="missing.onnx: No such file"):
        weft.InferenceSession(tmp_path / "missing.onnx")
    with pytest.raises(weft.InvalidArgument, match="not an ONNX model"):
        weft.InferenceSession(b"\xff" * 9)
    (tmp_path / "a.weftx").write_text("something else")
    with pytest.raises(weft.InvalidArgument, match="not a Weft executable"):
        weft.InferenceSession(tmp_path / "a.weftx")
    with pytest.raises(weft.Unsupported, match="Frobnicate"):
        open_model(NEGATE.replace("Neg", "Frobnicate"))
    with pytest.raises(weft.Error, match="target 'tpu'"):
        open_model(NEGATE, target="tpu")


def test_a_check_in_a_kernel_raises(open_model):
    session = open_model("g (float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    with pytest.raises(ValueError, match="Gather.*7"):
        session.run(None, {"x": [1, 2, 3], "i": [7]})


def test_sizes_of_one_name_may_differ(add, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = weft.InferenceSession("model0.onnxtxt")
    monkeypatch.chdir("/")
    assert_array_equal(session.run(["sum"], {"a": A, "b": A[:1]}), [A + A[:1]])


def test_defaults_can_be_overridden(open_model):
    session = open_model("""g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
        y = Mul(x, w)
    }""")
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert session.get_overridable_initializers() == [weft.NodeArg("w", "tensor(float)", [2])]
    assert_array_equal(session.run(None, {"x": [3, 4], "w": [5, 6]}), [[15, 24]])
    assert_array_equal(session.run(None, {"x": [3, 4]}), [[3, 8]])


def test_describes_the_model(write_model):
    graph = """net (int64[batch, ?, 3] x, seq(float) s) => (int64[batch, ?, 3] y, seq(float) t) {
        y = Neg(x)
        t = Identity(s)
    }"""
    header = ', producer_name: "me", model_version: 7, metadata_props: ["k" : "v"]'
    session = weft.InferenceSession(write_model(graph, header))
    for ports, names in (session.get_inputs(), "xs"), (session.get_outputs(), "yt"):
        assert ports == [
            weft.NodeArg(names[0], "tensor(int64)", ["batch", None, 3]),
            weft.NodeArg(names[1], "seq(tensor(float))", []),
        ]
    assert session.get_modelmeta() == weft.ModelMetadata("me", "net", "", "", "", 7, {"k": "v"})


def test_options(open_model):
    options = weft.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = weft.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_mode = weft.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 3)
    options.add_free_dimension_override_by_name("of_another_model", 1)
    session = open_model(NEGATE, sess_options=options, disabled_optimizers=[])
    assert session.get_inputs()[0].shape == [3]
    assert_array_equal(session.run(None, {"x": [1, 2, 3]}), [[-1, -2, -3]])
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(weft.Error, match="terminate"):
        session.run(None, {"x": [1, 2, 3]}, weft.RunOptions(terminate=True))


def test_a_seed_reproduces(open_model):
    def draw(seed):
        return open_model(RANDOM, weft.SessionOptions(seed=seed)).run(None, {})[0].tolist()

    assert draw(1) == draw(1) != draw(2)


@pytest.mark.skipif(weft.get_device() == "GPU", reason="it tests the lack of a GPU")
def test_providers_are_an_order_of_preference(open_model):
    assert weft.get_available_providers() == ["CPUExecutionProvider"]
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = open_model(NEGATE, providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
    session.set_providers(["CPUExecutionProvider"], [{}])
    assert_array_equal(session.run(None, {"x": [1]}), [[-1]])
    with pytest.raises(weft.Unsupported):
        open_model(NEGATE, target="cuda")
    with pytest.raises(weft.Unsupported, match="CUDAExecutionProvider is not available"):
        open_model(NEGATE, providers=["CUDAExecutionProvider"])


def test_the_simulator_is_a_target(open_model):
    session = open_model(NEGATE, target="cuda-sim")
    assert session.target == "cuda-sim"
    assert_array_equal(session.run(None, {"x": [1, 2]}), [[-1, -2]])


def test_opens_an_executable(add, cache_folder, tmp_path):
    (entry,) = cache_folder.iterdir()
    session = weft.InferenceSession(entry.rename(tmp_path / "add.weftx"))
    assert_array_equal(session.run(["sum"], FEED), [11 * A])
    with pytest.raises(weft.InvalidArgument, match="compiled for 'cpu'"):
        weft.InferenceSession(tmp_path / "add.weftx", target="cuda-sim")


def test_threads_share_a_session(add):
    def call(n):
        x = np.full((n * 1000, 2), n, np.float32)
        return all((add.run(None, {"a": x, "b": x})[0] == 2 * n).all() for _ in range(20))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, range(40)))


def test_a_call_releases_the_gil(add):
    go, done = threading.Event(), []
    thread = threading.Thread(target=lambda: done.append(go.wait()))
    x = np.zeros((100_000, 2), np.float32)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread can now run only while this one lets it.
    try:
        thread.start()
        go.set()
        assert any(add.run(None, {"a": x, "b": x}) and done for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_session_works_after_a_fork(add):
    x = np.ones((100_000, 2), np.float32)
    add.run(None, {"a": x, "b": x})
    if (child := os.fork()) == 0:
        os._exit(int(add.run(None, {"a": x, "b": x})[0].min()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


def test_run_async(add):
    answers = queue.Queue()
    add.run_async(["sum"], FEED, lambda *answer: answers.put(answer), "data")
    outputs, data, error = answers.get()
    assert_array_equal(outputs, [11 * A])
    assert (data, error) == ("data", "")
    add.run_async(["sum"], {}, lambda *answer: answers.put(answer), None)
    assert "is missing" in answers.get()[2]


def test_profiling(open_model, tmp_path):
    options = weft.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "p"))
    session = open_model(NEGATE, options)
    for _ in range(2):
        session.run(None, {"x": [1]})
    events = json.loads(Path(session.end_profiling()).read_text())
    assert len(events) == 2 and "Neg" in events[0]["args"]["nodes"][0]
    assert session.end_profiling() == ""
