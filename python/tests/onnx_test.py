"""Life beside the onnx package: its backend interface, its element types and its libraries."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import weft
import weft.backend
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper

NEGATE = "g (float[n] x) => (float[n] y) { y = Neg(x) }"


def test_backend(write_model):
    model = onnx.parser.parse_model(write_model(NEGATE).read_text())
    x = np.array([1, -2], np.float32)
    prepared = weft.backend.prepare(model, "CPU")
    for inputs in x, [x], {"x": x}:
        assert_array_equal(prepared.run(inputs)["y"], -x)
    assert_array_equal(weft.backend.run_model(model, [x]), [-x])
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_array_equal(weft.backend.run_node(clip, [x, np.float32(0)]), [[0, -2]])
    assert weft.backend.supports_device("CPU") and not weft.backend.supports_device("TPU")


@pytest.mark.parametrize("number", range(TensorProto.BFLOAT16, TensorProto.INT2 + 1))
def test_types_of_ml_dtypes(number):
    dtype = helper.tensor_dtype_to_np_dtype(number)
    is_unsigned = number in (TensorProto.UINT4, TensorProto.UINT2, TensorProto.FLOAT8E8M0)
    floats = np.array([1, 2] if is_unsigned else [1, -2], np.float32)
    narrow = floats.astype(dtype)
    widen = helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT)
    assert_array_equal(weft.backend.run_node(widen, [narrow])[0], floats)
    (result,) = weft.backend.run_node(helper.make_node("Cast", ["x"], ["y"], to=number), [floats])
    assert result.dtype == dtype and result.tobytes() == narrow.tobytes()
    assert weft.OrtValue.ortvalue_from_shape_and_type([1], number).element_type() == number


@pytest.mark.parametrize("imports", ["onnx, weft", "weft, onnx"])
def test_libraries_do_not_mix(write_model, imports):
    # This onnx links the very libraries that Weft carries, and here everything is loaded globally.
    program = f"""
import os, sys
sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)
import {imports}
model = onnx.parser.parse_model(sys.argv[1])
onnx.checker.check_model(model, full_check=True)
assert weft.InferenceSession(model.SerializeToString()).run(None, {{"x": [1]}})[0] == -1
"""
    subprocess.run([sys.executable, "-c", program, write_model(NEGATE).read_text()], check=True)


def test_nothing_is_loaded_from_the_sdk():
    assert "/weft-build/sdk-" not in Path("/proc/self/maps").read_text()
