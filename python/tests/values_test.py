"""What goes into a call and what comes out."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest
import weft
from numpy.testing import assert_array_equal

A = np.arange(6, dtype=np.float32).reshape(3, 2)

LAYOUTS = {
    "fortran": np.asfortranarray(A),
    "strided": np.repeat(A, 2, axis=1)[:, ::2],
    "reversed": A[::-1, ::-1],
    "broadcast": np.broadcast_to(A[1], (3, 2)),
    "big endian": A.astype(">f4"),
    "unaligned": np.frombuffer(b"." + A.tobytes(), np.float32, offset=1).reshape(3, 2),
    "read-only": np.frombuffer(A.tobytes(), np.float32).reshape(3, 2),
    "empty": A[:0],
    "list": A.astype(int).tolist(),
    "buffer": memoryview(A),
    "OrtValue": weft.OrtValue.ortvalue_from_numpy(A),
}


def test_any_layout(add):
    for name, x in LAYOUTS.items():
        assert_array_equal(add.run(["sum"], {"a": x, "b": x})[0], 2 * np.asarray(x), name)


@pytest.mark.parametrize("dtype", "?bBhHiIlLqQefd")
def test_element_types(open_model, dtype):
    x = np.array([[1, 0], [100, 3]]).astype(dtype)
    name = {"float32": "float", "float64": "double"}.get(x.dtype.name, x.dtype.name)
    session = open_model(f"g ({name}[2, 2] x) => ({name}[2, 2] y) {{ y = Transpose(x) }}")
    assert session.get_inputs()[0].type == f"tensor({name})"
    assert_array_equal(session.run(None, {"x": x})[0], x.T, strict=True)


def test_numbers_take_the_models_type_only_if_they_fit(open_model):
    session = open_model("g (int8 x, int8[n] v) => (int8[n] y) { y = Add(x, v) }")
    assert_array_equal(session.run(None, {"x": 1, "v": [2, 3]}), [[3, 4]])
    assert session.run(None, {"x": np.int8(1), "v": []})[0].shape == (0,)
    for misfit in [1.5], [300], ["1"], [np.int64(300)], [np.array(300)]:
        with pytest.raises(weft.InvalidArgument, match="input 'v'"):
            session.run(None, {"x": 1, "v": misfit})


def test_nothing_is_copied(add):
    x = np.ones((1 << 18, 2), np.float32)
    tracemalloc.start()  # It sees NumPy's allocations, and not Weft's.
    outputs = add.run(None, {"a": x, "b": x})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 100
    assert all(y.flags.writeable and y.flags.c_contiguous for y in outputs)


def test_outputs_share_memory_with_nothing(open_model):
    session = open_model("""g (float[3, 2] x) => (float[3, 2] x, float[6] flat, int64[1] c)
        <int64[1] c = {6}> { flat = Reshape(x, c) }""")
    references = sys.getrefcount(A)
    first, second = session.run(None, {"x": A}), session.run(None, {"x": A})
    assert sys.getrefcount(A) == references
    for output in first:
        output[...] = -1
    del session
    gc.collect()
    assert [y.tolist() for y in second] == [[[0, 1], [2, 3], [4, 5]], list(range(6)), [6]]


def test_strings(open_model):
    session = open_model("g (string[n] x) => (string[n] y) { y = StringConcat(x, x) }")
    words = ["a", "", "größe"]
    encoded = np.array([word.encode() for word in words])
    for x in words, np.array(words), np.array(words, object), np.array(words, "T"), encoded:
        (y,) = session.run(None, {"x": x})
        assert y.dtype == object and y.tolist() == ["aa", "", "größegröße"]
    (y,) = session.run(None, {"x": [b"\xff"]})
    assert y[0].encode(errors="surrogateescape") == b"\xff\xff"


def test_sequences(open_model):
    session = open_model(
        "g (seq(float[?]) s, float[n] x) => (seq(float[?]) t) { t = SequenceInsert(s, x) }"
    )
    (t,) = session.run(None, {"s": [A[0], [7]], "x": A[:, 0]})
    assert [element.tolist() for element in t] == [[0, 1], [7], [0, 2, 4]]
    assert len(session.run(None, {"s": [], "x": A[0]})[0]) == 1


def test_optionals(open_model):
    session = open_model("""g (optional(float[2]) x) => (bool has, optional(float[2]) y) {
        has = OptionalHasElement(x)
        y = Identity(x)
    }""")
    assert session.get_inputs()[0].type == "optional(tensor(float))"
    assert session.run(None, {}) == session.run(None, {"x": None}) == [False, None]
    has, y = session.run(None, {"x": A[1]})
    assert has and y.tolist() == [2, 3]


def test_ort_values(add):
    value = weft.OrtValue.ortvalue_from_numpy(A)
    assert (value.data_ptr(), value.shape(), value.device_name()) == (A.ctypes.data, [3, 2], "cpu")
    assert (value.data_type(), value.element_type(), value.is_tensor()) == (
        "tensor(float)",
        1,
        True,
    )
    assert np.shares_memory(np.from_dlpack(value), A)
    (result,) = add.run_with_ort_values(["sum"], {"a": value, "b": value})
    assert_array_equal(result.numpy(), 2 * A)


def test_io_binding(add):
    a, minus = A.copy(), np.zeros_like(A)
    b = weft.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding = add.io_binding()
    binding.bind_input("a", "cpu", 0, np.float32, a.shape, a.ctypes.data)
    binding.bind_ortvalue_input("b", b)
    binding.bind_output("minus", "cpu", 0, 1, minus.shape, minus.ctypes.data)
    binding.bind_output("sum")
    a += 1
    b.update_inplace(A)
    add.run_with_iobinding(binding)
    assert_array_equal(minus, -a)
    assert_array_equal(binding.copy_outputs_to_cpu(), [-a, a + A])
    assert binding.get_outputs()[0].data_ptr() == minus.ctypes.data

    binding.bind_cpu_input("a", A[:1])
    with pytest.raises(weft.InvalidArgument, match=r"output 'minus': .*\[1, 2\] to .*\[3, 2\]"):
        add.run_with_iobinding(binding)
