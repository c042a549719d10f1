"""Lets pip build the package through ./bazelw, in the configuration of any other build."""

import os
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# pip hides the installed packages with these, but a first build may need pip itself.
ISOLATING_VARIABLES = {"PYTHONNOUSERSITE", "PYTHONPATH"}


class BazelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        environment = {k: v for k, v in os.environ.items() if k not in ISOLATING_VARIABLES}
        subprocess.run(
            ["./bazelw", "build", "//python"], cwd=self.root, env=environment, check=True
        )
        package = Path(self.root, "bazel-bin/python/site/weft")
        build_data["force_include"][str(package)] = "weft"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-linux_x86_64"  # It has a module for each ABI.
