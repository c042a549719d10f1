"""State that stays in the session."""

import json
from pathlib import Path

import numpy as np
import pytest
import weft
from numpy.testing import assert_allclose, assert_array_equal

TARGETS = ["cpu", "cuda" if weft.get_device() == "GPU" else "cuda-sim"]
CACHE = {"present.*": "past.*"}
ATTENTION = """g (float[b, 2, n, 8] x, float[b, 2, old, 8] "past.key",
       float[b, 2, old, 8] "past.value", int64[1] pick) => (y, "present.key", "present.value") {
    minus = Neg(x)
    "present.key" = Concat<axis = 2>("past.key", x)
    "present.value" = Concat<axis = -2>("past.value", minus)
    keys = Transpose<perm = [0, 1, 3, 2]>("present.key")
    scores = MatMul(x, keys)
    weights = Softmax(scores)
    mixed = MatMul(weights, "present.value")
    y = Gather(mixed, pick)
}"""


@pytest.fixture(params=TARGETS)
def attention(open_model, request):
    return open_model(ATTENTION, target=request.param)


def tokens(count, seed=0):
    x = np.random.default_rng([count, seed]).standard_normal((3, 2, count, 8), np.float32)
    return {"x": x, "pick": np.array([2])}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_equals_passing_the_cache_by_hand(open_model, target, level):
    options = weft.SessionOptions(graph_optimization_level=weft.GraphOptimizationLevel[level])
    session = open_model(ATTENTION, options, target=target)
    state = session.new_state(CACHE)
    key = value = np.zeros((3, 2, 0, 8), np.float32)
    # The sizes fill the first buffer exactly, and then outgrow two more.
    for step, count in enumerate([3, 1, 0, 30, 1, 1, 70, 1]):
        feed = tokens(count, step)
        y, key, value = session.run(None, feed | {"past.key": key, "past.value": value})
        assert_array_equal(state.run(None, feed), [y])
        assert_array_equal(state.read("present.key"), key)
        assert_array_equal(state.read("present.value"), value)


def test_a_step_copies_none_of_the_cache(open_model, tmp_path):
    def launches(call):
        options = weft.SessionOptions(enable_profiling=True, profile_file_prefix=tmp_path / "p")
        session = open_model(
            "g (float[n, 4] x, float[old, 4] a) => (b) { b = Concat<axis = 0>(a, x) }", options
        )
        call(session)
        return len(json.loads(Path(session.end_profiling()).read_text()))

    x = np.ones((1, 4), np.float32)

    def with_state(session):
        state = session.new_state({"b": "a"})
        state.run(None, {"x": x, "a": x})
        for _ in range(20):
            state.run(None, {"x": x})

    def by_hand(session):
        for _ in range(21):
            session.run(None, {"x": x, "a": x})

    assert launches(by_hand) - launches(with_state) == 20


def test_never_changes_or_keeps_the_callers_arrays(attention):
    given = np.ones((3, 2, 5, 8), np.float32)
    state = attention.new_state(CACHE)
    (first,) = state.run(["present.key"], tokens(1) | {"past.key": given, "past.value": given})
    snapshot = first.copy()
    assert_array_equal(given, 1)
    given[:] = 7
    state.read("present.key")[:] = 7
    state.run(None, tokens(2))
    assert_array_equal(first, snapshot)
    assert_array_equal(state.read("present.key"), np.concatenate([first, tokens(2)["x"]], 2))


def test_a_failed_call_leaves_the_state_as_it_was(attention):
    state, other = attention.new_state(CACHE), attention.new_state(CACHE)
    state.run(None, tokens(4))
    other.run(None, tokens(4))
    with pytest.raises(weft.InvalidArgument, match="9"):
        state.run(None, tokens(2) | {"pick": np.array([9])})
    assert_array_equal(state.run(None, tokens(1)), other.run(None, tokens(1)))
    assert state.read("present.key").shape == (3, 2, 5, 8)


def test_reset_forgets_all_calls(attention):
    state = attention.new_state(CACHE)
    first = state.run(None, tokens(4))
    state.reset()
    with pytest.raises(weft.InvalidArgument, match="no call has given output 'present.key'"):
        state.read("present.key")
    assert_array_equal(state.run(None, tokens(4)), first)


@pytest.mark.parametrize("target", TARGETS)
def test_carries_values_that_do_not_grow(open_model, target):
    session = open_model(
        """g (float[n] x, float[n] a, float[n] b) => (float[n] next_a, float[n] next_b) {
            next_a = Identity(b)
            sum = Add(a, b)
            next_b = Add(sum, x)
        }""",
        target=target,
    )
    state = session.new_state({"next_*": "*"})
    assert state.run(None, {"x": np.float32([1, 2])}) == []
    for _ in range(5):
        state.run(None, {"x": np.zeros(2, np.float32)})
    assert_array_equal(state.read("next_b"), [8, 16])


def test_room_survives_a_variant_without_assumptions(open_model):
    session = open_model("""g (float[2, n] x, float[2, old] past, float[n] other) => (present, y) {
        present = Concat<axis = 1>(past, x)
        y = Neg(other)
    }""")
    state = session.new_state({"present": "past"})
    for step, size in enumerate([1, 3, 1]):
        state.run(None, {"x": np.float32([[step], [-step]]), "other": np.ones(size, np.float32)})
    assert_array_equal(state.read("present"), [[0, 1, 2], [0, -1, -2]])


@pytest.mark.parametrize("target", TARGETS)
def test_group_query_attention_with_rows_of_different_lengths(tmp_path, target):
    (tmp_path / "m.onnxtxt").write_text("""
    <ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[b, n, 32] x, float[b, 1, old, 8] "past.key", float[b, 1, old, 8] "past.value",
       int32[b] lasts, int32 total) => (y, "present.key", "present.value") {
        y, "present.key", "present.value" = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1> (x, "", "", "past.key", "past.value", lasts, total)
    }""")
    session = weft.InferenceSession(tmp_path / "m.onnxtxt", target=target)
    random = np.random.default_rng(0)
    for padding in 0, 2:
        state = session.new_state(CACHE)
        key = value = np.zeros((2, 1, 0, 8), np.float32)
        for count in 4, 1, 1:
            total = key.shape[2] + count
            feed = {
                "x": random.standard_normal((2, count, 32), np.float32),
                "lasts": np.int32([total - 1, total - 1 - padding]),
                "total": np.array(total, np.int32),
            }
            y, key, value = session.run(None, feed | {"past.key": key, "past.value": value})
            assert_allclose(state.run(None, feed), [y], rtol=1e-6)
            assert_array_equal(state.read("present.value"), value)


@pytest.mark.parametrize(
    "bindings, message",
    [
        ({"absent": "past.key"}, "no output 'absent'"),
        ({"present.key": "absent"}, "no input 'absent'"),
        ({"present.key": "pick"}, "cannot bind output 'present.key' of type"),
        ({"present.*": "past.key"}, r"one \* each"),
        ({"present.key": "past.key", "present.value": "past.key"}, "bound twice"),
        (["present.key"], "must map outputs to inputs"),
    ],
)
def test_explains_bad_bindings(open_model, bindings, message):
    with pytest.raises(weft.InvalidArgument, match=message):
        open_model(ATTENTION).new_state(bindings)
