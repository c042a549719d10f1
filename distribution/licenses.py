"""Collects the licences of the conda packages whose code is bundled.

Usage: licenses.py FOLDER SDK PLAN_OF_ISOLATE [EMBEDDED_PACKAGE...]
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

# libstdc++ comes with its exception to the GPL, but without the GPL.
GPL_PACKAGE, GPL_FILE = "ld_impl_linux-64", "COPYING3"


def read_records(prefix: Path) -> dict[str, Any]:
    records = (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))
    return {record["name"]: record for record in records}


def license_folder(record: dict[str, Any]) -> Path:
    unpacked = Path(record["extracted_package_dir"])
    if not unpacked.exists():
        sys.exit(f"{unpacked} is gone, with its licence; delete the weft-build cache folder")
    return unpacked / "info/licenses"


def main(folder: Path, sdk: Path, plan: Path, embedded: list[str]) -> None:
    records = read_records(Path(sys.prefix)) | read_records(sdk)
    libraries = {(sdk / "lib" / n).resolve() for n in json.loads(plan.read_text())["libraries"]}
    files = {f"lib/{path.name}" for path in libraries}
    bundled = [name for name, record in records.items() if files.intersection(record["files"])]
    lines = ["This software holds code of these packages, as conda-forge builds them.\n"]
    for name in sorted(bundled + embedded):
        record = records[name]
        lines.append(f"{name} {record['version']}: {record['license']}")
        if name == "libstdcxx":
            shutil.copytree(sdk / "share/licenses/libstdc++", folder / name)
            shutil.copy(license_folder(records[GPL_PACKAGE]) / GPL_FILE, folder / name)
        else:
            shutil.copytree(license_folder(record), folder / name)
    (folder / "README").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
