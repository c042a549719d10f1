"""Starts the tools that the wheel holds. It is outside `weft`, whose import loads the compiler."""

import os
import sys


def main() -> None:
    tool = os.path.join(os.path.dirname(__file__), "weft", "bin", os.path.basename(sys.argv[0]))
    os.execv(tool, sys.argv)
