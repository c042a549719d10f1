#!/usr/bin/env bash
# Usage: distribution/try_install.sh [WHEEL]
#
# Installs WHEEL, or else the git URL of this checkout, into a new virtual environment. Then uses it
# from another folder, with the build's SDK hidden, beside onnx, onnxruntime and torch. It downloads
# those, so it is not among the tests.
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
python3 -m venv "$folder/venv"
"$folder/venv/bin/pip" install --quiet "${1:-git+file://$checkout}" onnx onnxruntime torch
cp "$checkout/testdata/examples/linear.onnx" "$folder"
cd "$folder"

cat >use.py <<'PYTHON'
import importlib
import sys

modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
modules["onnx"].checker.check_model("linear.onnx")
feed = {"x": modules["torch"].arange(1.0, 4.0)[None].numpy()}
for name in ["weft", "onnxruntime"]:
    (y,) = modules[name].InferenceSession("linear.onnx").run(None, feed)
    assert y.tolist() == [[22.5, 27]], name
PYTHON

export PATH=$folder/venv/bin:$PATH WEFT_CACHE_DIR='' ORT_DISABLE_TELEMETRY=1
unshare --map-root-user --mount bash -eu <<'SHELL'
mount -t tmpfs none "${XDG_CACHE_HOME:-$HOME/.cache}/weft-build"
weft-compile linear.onnx -o linear.weftx
weft-vm linear.weftx --input="1x3xf32=1 2 3" --expected_output="1x2xf32=22.5 27"
python use.py weft onnx onnxruntime torch
python use.py torch onnxruntime onnx weft
SHELL
echo "The installed package works."
