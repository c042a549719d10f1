"""Holds the tables of architecture.md against the code."""

import re
import subprocess
from pathlib import Path

PAGE = Path("docs/architecture.md").read_text()


def rows_under(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]


def names_in(cell):
    return set(re.findall(r"`([^`]+)`", cell))


def test_packages_use_only_what_the_table_allows():
    allowed = {}
    for packages, _, uses in rows_under("Packages"):
        direct = names_in(uses).union(allowed if "All of the above" in uses else ())
        reachable = direct.union(*(allowed.get(name, ()) for name in direct))
        allowed |= {package: reachable | {package} for package in names_in(packages)}
    graph = Path("docs/libraries").read_text()
    edges = re.findall(r"^@*(//(\w+)\S*) @*((?://|sdk//:)(\w+)\S*)$", graph, re.M)
    assert len(edges) > 500
    assert [
        f"{user} -> {used}"
        for user, package, used, name in edges
        if name not in allowed[package] | {"absl"}
    ] == []


def test_every_pass_is_listed():
    listed = set().union(*(names_in(name) for name, _, _ in rows_under("Passes")))
    passes = subprocess.check_output(["tools/weft-opt", "--list-passes"], text=True)
    assert listed == set(passes.split())
