import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import weft

DOUBLE = "g (float[n] x) => (float[n] y) { y = Add(x, x) }"


def assert_doubles(session):
    assert session.run(None, {"x": [1.0, 2.0]})[0].tolist() == [2, 4]


def test_a_pickle_holds_the_model_or_the_executable(write_model, tmp_path):
    text = write_model(DOUBLE)
    onnx.save(onnx.parser.parse_model(text.read_text()), tmp_path / "m.onnx")
    compiler = Path(weft.__file__).parent / "bin/weft-compile"
    subprocess.run([compiler, text, "-o", tmp_path / "m.weftx"], check=True)
    for path in [tmp_path / "m.onnx", tmp_path / "m.weftx"]:
        pickled = pickle.dumps(weft.InferenceSession(path))
        path.unlink()
        assert_doubles(pickle.loads(pickle.dumps(pickle.loads(pickled))))


def test_external_data_stays_in_its_folder(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21]> g (float[n] x) => (float[n] y) { y = Mul(x, w) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2]), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert_doubles(pickle.loads(pickle.dumps(weft.InferenceSession(tmp_path / "m.onnx"))))


def test_another_process_gets_the_target_and_the_options(open_model):
    options = weft.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    session = open_model(DOUBLE, options, target="cuda-sim")
    script = """import pickle, sys
s = pickle.load(sys.stdin.buffer)
print(s.target, s.get_inputs()[0].shape, s.run(None, {"x": [1.0, 2.0]})[0])"""
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(session))
    assert printed == b"cuda-sim [2] [2. 4.]\n"


def test_a_changed_file_is_refused(write_model):
    path = write_model(DOUBLE)
    session = weft.InferenceSession(path)
    path.write_text("something else")
    with pytest.raises(weft.InvalidArgument, match="has changed since it was opened"):
        pickle.dumps(session)
