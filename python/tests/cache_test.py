"""The compile cache, seen through its folder."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import weft

SIZE = 100_000  # Elements enough for a file's digest to be remembered.


def make_model(weight):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[n] x) => (float[?] y) { y = Mul(x, w) }""")
    weights = np.full(SIZE, weight, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def weight_of(source, options=None):
    return weft.InferenceSession(source, options).run(None, {"x": [1]})[0][-1]


def entries(folder):
    """An entry that is written again gets another inode."""
    return {path: path.stat().st_ino for path in folder.glob("*.weft-cache")}


@pytest.fixture
def model(tmp_path):
    onnx.save(make_model(2), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_equal_contents_hit(model, cache_folder):
    assert weight_of(model) == 2
    before = entries(cache_folder)
    assert len(before) == 1 and cache_folder.stat().st_mode & 0o777 == 0o700
    assert weight_of(model.read_bytes()) == 2
    assert weight_of(model.rename(model.with_name("moved.onnx"))) == 2
    assert (
        weight_of(model.with_name("moved.onnx"), weft.SessionOptions(intra_op_num_threads=1)) == 2
    )
    assert entries(cache_folder) == before


def test_options_have_their_own_entries(model, cache_folder):
    fixed = weft.SessionOptions()
    fixed.add_free_dimension_override_by_name("n", 1)
    plain = weft.SessionOptions(
        graph_optimization_level=weft.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    for count, options in enumerate([None, fixed, plain, weft.SessionOptions(exact_math=True)], 1):
        assert weight_of(model, options) == 2
        assert len(entries(cache_folder)) == count


@pytest.mark.parametrize("changed", ["model.onnx", "weights.bin"])
def test_a_change_that_keeps_size_and_date_misses(tmp_path, cache_folder, changed):
    model, file = tmp_path / "model.onnx", tmp_path / changed
    onnx.save(make_model(2), model, save_as_external_data=file != model, location="weights.bin")
    time.sleep(0.1)  # The digest of a fresh file is not remembered.
    assert weight_of(model) == 2
    assert any(cache_folder.glob("*-note"))
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(np.float32(2).tobytes(), np.float32(3).tobytes()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(0.1)
    assert weight_of(model) == 3


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(model, cache_folder, damage):
    time.sleep(0.1)
    weight_of(model)
    sizes = {path: path.stat().st_size for path in cache_folder.iterdir()}
    for path in sizes:
        path.write_bytes(damage(path.read_bytes()))
    assert weight_of(model) == 2
    assert {path: path.stat().st_size for path in cache_folder.iterdir()} == sizes


def test_the_least_recently_used_entry_goes(cache_folder, monkeypatch):
    monkeypatch.setenv("WEFT_CACHE_MAX_MB", "1")  # Room for two.
    first, second, third = (make_model(weight).SerializeToString() for weight in (2, 3, 4))
    weight_of(first)
    kept = entries(cache_folder)
    (cache_folder / "own.weftx").write_bytes(bytes(2 << 20))
    for source in second, first, third:
        weight_of(source)
    assert len(entries(cache_folder)) == 2 and kept.items() < entries(cache_folder).items()
    assert (cache_folder / "own.weftx").exists()


def test_writers_may_race(model, cache_folder):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(weight_of, [model] * 4)) == [2] * 4
    assert len(entries(cache_folder)) == 1 and not any(cache_folder.glob("*.partial"))


@pytest.mark.parametrize(
    "variables, folder",
    [
        ({"HOME": "{}"}, ".cache/weft"),
        ({"HOME": "{}", "XDG_CACHE_HOME": "{}/xdg"}, "xdg/weft"),
        ({"HOME": "{}", "WEFT_CACHE_DIR": ""}, None),
        ({"WEFT_CACHE_DIR": "{}/model.onnx/unwritable"}, None),
        ({"HOME": "{}/missing"}, None),
        ({}, None),
    ],
)
def test_where_the_cache_is(model, tmp_path, monkeypatch, variables, folder):
    monkeypatch.chdir(tmp_path)
    for name in "HOME", "XDG_CACHE_HOME", "WEFT_CACHE_DIR":
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    assert weight_of(model) == 2
    found = [str(path.parent.relative_to(tmp_path)) for path in tmp_path.rglob("*.weft-cache")]
    assert found == ([folder] if folder else [])


def test_a_variant_is_not_compiled_from_another_model(add, tmp_path):
    path = tmp_path / "model0.onnxtxt"
    path.write_text(path.read_text().replace("Add", "Mul"))
    with pytest.raises(weft.Error, match="changed since it was opened"):
        add.run(None, {"a": [[1, 2]], "b": [[1, 2], [3, 4]]})
