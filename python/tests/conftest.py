import itertools

import pytest
import weft


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WEFT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write_model(tmp_path):
    """Writes a graph in ONNX's text form, and returns its path."""
    numbers = itertools.count()

    def write(graph, header=""):
        path = tmp_path / f"model{next(numbers)}.onnxtxt"
        path.write_text(f'<ir_version: 10, opset_import: ["" : 21]{header}>\n{graph}')
        return path

    return write


@pytest.fixture
def open_model(write_model):
    return lambda graph, *rest, **named: weft.InferenceSession(write_model(graph), *rest, **named)


@pytest.fixture
def add(open_model):
    return open_model("""g (float[n, 2] a, float[n, 2] b) => (float[n, 2] sum, float[n, 2] minus) {
        sum = Add(a, b)
        minus = Neg(a)
    }""")
