"""Lets pip build the package through ./bazelw, in the configuration of any other build."""

import os
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# pip hides the installed packages with these, but a first build may need pip itself.
ISOLATING_VARIABLES = {"PYTHONNOUSERSITE", "PYTHONPATH"}


class BazelHook(BuildHookInterface):
    def bazel(self, *arguments: str) -> None:
        environment = {k: v for k, v in os.environ.items() if k not in ISOLATING_VARIABLES}
        subprocess.run(["./bazelw", *arguments], cwd=self.root, env=environment, check=True)

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.was_built_before = Path(self.root, "bazel-bin").exists()
        self.bazel("build", "//python")
        build_data["force_include"][f"{self.root}/bazel-bin/python/site/weft"] = "weft"
        build_data["force_include"][f"{self.root}/python/_weft_tools.py"] = "_weft_tools.py"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-linux_x86_64"  # It has a module for each ABI.

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        # pip deletes its clone of a git URL, which would strand a server and a gigabyte of outputs.
        if not self.was_built_before:
            self.bazel("clean", "--expunge")
