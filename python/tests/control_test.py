"""Calls that come back into Python, stop early, or share a session."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import weft
from numpy.testing import assert_array_equal

ENDLESS = """g (bool go, float x) => (float y) {
    y = Loop <body = b (int64 i, bool c, float v) => (bool d, float w) {
        d = Identity(c)
        w = Neg(v)
    }> ("", go, x)
}"""


def open_text(tmp_path, text):
    (tmp_path / "m.weft").write_text(text)
    return weft.InferenceSession(tmp_path / "m.weft")


def test_custom_operators(write_model):
    path = write_model(
        """g (float[n] x) => (y, kept, count) {
            t = com.example.Scale <by = 3.0> (x)
            y = Add(t, x)
            kept, count = com.example.Positives (y)
        }"""
    )
    with pytest.raises(weft.Unsupported, match="Scale"):
        weft.InferenceSession(path)
    weft.register_operator("com.example.Scale", lambda x, by=1: x * by, attributes=["by"])
    weft.register_operator(
        "com.example.Positives",
        lambda x: (x[x > 0], np.sum(x > 0)),
        result_types=lambda x: [(x[0], [None]), (np.int64, [])],
    )
    session = weft.InferenceSession(path)
    assert [output.shape for output in session.get_outputs()] == [["n"], [None], []]
    y, kept, count = session.run(None, {"x": [1, -2, 3]})
    assert (y.tolist(), kept.tolist(), count) == ([4, -8, 12], [4, 12], 2)


def test_a_host_function_may_fail(tmp_path):
    session = open_text(tmp_path, "weft 1 func f(%x: f32[n]) { %y: f32[n] = host g(%x) return %y }")
    for function, error, message in [
        (lambda x: 1 // 0, ZeroDivisionError, "zero"),
        (lambda x: x.astype(np.int8), weft.InvalidArgument, "must be f32"),
        (lambda x: x[1:], weft.InvalidArgument, "must be 2"),
    ]:
        weft.register_function("g", function)
        with pytest.raises(error, match=message):
            session.run(None, {"x": [1, 2]})
    weft.register_function("g", lambda x: np.negative(x, out=x)[::-1])
    x = np.array([1, 2], np.float32)
    assert_array_equal(session.run(None, {"x": x}), [[-2, -1]])
    assert_array_equal(x, [1, 2])


def test_open_inputs_are_specialized(tmp_path, open_model):
    session = open_text(
        tmp_path,
        "weft 1 func f(%p: (?[*], ?[*])) { %s = Add(%p[0], %p[1]) %y = Mul(%s, %s) return %y }",
    )
    assert [port.name for port in session.get_inputs()] == ["p.0", "p.1"]
    for dtype, first, second in [(np.int32, (2,), ()), (np.float64, (2, 3), (2, 3))] * 2 + [
        (np.float64, (2, 1), (1, 3))
    ]:
        a, b = np.full(first, 2, dtype), np.full(second, 3, dtype)
        assert_array_equal(session.run(None, {"p.0": a, "p.1": b})[0], (a + b) ** 2, strict=True)
    negate = open_model("g (float[] x) => (y) { y = Neg(x) }")
    assert negate.run(None, {"x": [[1, 2]]})[0].tolist() == [[-1, -2]]


def test_an_endless_loop_can_be_stopped(open_model):
    session = open_model(ENDLESS)
    feed = {"go": True, "x": 1}
    with pytest.raises(weft.Cancelled, match="deadline"):
        session.run(None, feed, weft.RunOptions(timeout_seconds=0.01))
    options = weft.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(weft.Error, match="cancelled|terminate"):
        session.run(None, feed, options)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.run(None, feed)
    signal.signal(signal.SIGINT, earlier)
    assert session.run(None, {"go": False, "x": 1}) == [1]


def test_eight_threads_share_a_session_in_flat_memory(add):
    def work(calls):
        for call in range(calls):
            a = np.full((call % 50, 2), call, np.float32)
            assert add.run(["sum"], {"a": a, "b": a})[0].tobytes() == (a + a).tobytes()

    def resident_bytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [500] * 8))
        before = resident_bytes()
        list(pool.map(work, [12_500] * 8))
        assert resident_bytes() - before < 4 << 20
