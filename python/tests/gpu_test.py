"""Tensors that stay on a GPU: the real one if there is one, else the simulator."""

import gc

import numpy as np
import pytest
import weft
from numpy.testing import assert_array_equal

DEVICE = "cuda" if weft.get_device() == "GPU" else "cuda-sim"
X = np.arange(8, dtype=np.float32)
GRAPH = """g (float[n] x) => (float[n] y, float[n] same, int64[1] size, string text) {
    y = Add(x, x)
    same = Identity(x)
    size = Shape(x)
    text = Constant<value_string="host">()
}"""


@pytest.fixture
def session(open_model):
    return open_model(GRAPH, target=DEVICE)


def on_gpu(array):
    return weft.OrtValue.ortvalue_from_numpy(array, DEVICE)


def test_results_stay_on_the_device_and_outlive_their_session(open_model):
    session = open_model(GRAPH, target=DEVICE)
    history = [X]
    for _ in range(5):
        y, same, size, text = session.run_on_device(None, {"x": history[-1]})
        history.append(y)
    del session
    gc.collect()
    assert_array_equal([y.numpy() for y in history[1:]], [X * 2**k for k in range(1, 6)])
    assert_array_equal(same.numpy(), 16 * X)
    assert same.address != history[-2].address
    assert (size.device, size.numpy().tolist(), text) == (DEVICE, [8], "host")


@pytest.mark.parametrize("start", [0, 1, 8])
def test_binds_device_memory_by_its_address(session, start):
    x, y = on_gpu(X), on_gpu(np.zeros(8 - start, np.float32))
    binding = session.io_binding()
    binding.bind_input("x", DEVICE, 0, np.float32, [8 - start], x.data_ptr() + 4 * start)
    binding.bind_output("y", DEVICE, 0, np.float32, y.shape(), y.data_ptr())
    binding.bind_output("same", DEVICE)
    binding.bind_output("size")
    session.run_with_iobinding(binding)
    assert_array_equal(y.numpy(), 2 * X[start:])
    assert [value.device_name() for value in binding.get_outputs()] == [DEVICE, DEVICE, "cpu"]
    assert_array_equal(binding.copy_outputs_to_cpu()[1], X[start:])


def test_refuses_a_tensor_on_another_device(open_model):
    with pytest.raises(weft.InvalidArgument, match="input 'x' is on a GPU"):
        open_model(GRAPH).run_with_ort_values(None, {"x": on_gpu(X)})
    with pytest.raises(weft.InvalidArgument, match=r"cannot write f32\[2\] to f32\[8\]"):
        on_gpu(X).update_inplace(X[:2])


def test_exchanges_tensors_through_dlpack(session):
    if DEVICE == "cuda-sim":  # Its memory is the host's.
        (y,) = session.run_on_device(["y"], {"x": X})
        view = np.from_dlpack(y)
        assert (view.ctypes.data, view.tolist()) == (y.address, (2 * X).tolist())
        return
    torch = pytest.importorskip("torch")
    x = torch.arange(1 << 20, dtype=torch.float32, device="cuda")
    for _ in range(5):
        (y,) = session.run_on_device(["y"], {"x": x.sin()})
        view = torch.from_dlpack(y)
        assert view.data_ptr() == y.address
        assert torch.equal(view, 2 * x.sin())
    with pytest.raises(weft.InvalidArgument, match="contiguous"):
        session.run(None, {"x": x[::2]})
