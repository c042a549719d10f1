"""Runs the manual's commands.

A page's `sh` and `python` blocks run in order, in a folder that looks like a built checkout. A
`text` block holds what the block before it prints, or a part of that. A `weft` block is the .weft
file that the next block names. Commands that need the network, a GPU or a fresh build go in `shell`
and `py` blocks, which are not run.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path.cwd()

# The test's dependencies are built already.
BAZELW = r"""#!/usr/bin/env bash
set -eu
program() { local label=${1#//}; echo "bazel-bin/${label/://}"; }
case $1 in
  build | test) for label in "${@:2}"; do label=${label#//}; ls -d "bazel-bin/${label%:*}"; done ;;
  run) exec "$(program "$2")" "${@:4}" ;;
  *) exit 2 ;;
esac
"""


def runnable_blocks(page):
    """Each with its language, its code, the IR before it, and what it should print."""
    nothing = ("", "")
    blocks = [
        nothing,
        *re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.M | re.S),
        nothing,
    ]
    return [
        (language, code, dict([blocks[i - 1]]).get("weft"), dict([blocks[i + 1]]).get("text", ""))
        for i, (language, code) in enumerate(blocks)
        if language in ["sh", "python"]
    ]


PAGES = [page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if runnable_blocks(page)]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name in ["examples", "testdata"]:
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "bazel-bin").symlink_to(ROOT)
    (tmp_path / "bazelw").write_text(BAZELW)
    (tmp_path / "cc").write_text(f'#!/bin/sh\nexec {os.environ["C_COMPILER"]} "$@"\n')
    for script in ["bazelw", "cc"]:
        (tmp_path / script).chmod(0o755)
    # These stand for the reader's own files.
    for name in ["model.onnx", "tuned.onnx"]:
        shutil.copy(ROOT / "testdata/examples/linear.onnx", tmp_path / name)
    np.save(tmp_path / "x.npy", np.float32([[1, 2, 3]]))
    np.savez(tmp_path / "feed.npz", x=np.float32([[1, 2, 3]]))
    folders = [tmp_path, ROOT / "tools", (ROOT / "external/c_consumers/cmake").resolve().parent]
    monkeypatch.setenv("PATH", ":".join(map(str, folders)), prepend=":")
    monkeypatch.setenv("WEFT_CACHE_DIR", "")
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_work(page, checkout):
    for language, code, ir, expected in runnable_blocks(page):
        if ir and (name := re.search(r"\w+\.weft\b", code)):
            (checkout / name[0]).write_text(ir)
        interpreter = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable, "-s"]
        result = subprocess.run(
            [*interpreter, "-c", code], cwd=checkout, capture_output=True, text=True
        )
        assert result.returncode == 0, code + result.stdout + result.stderr
        assert expected in result.stdout, code
