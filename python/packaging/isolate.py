"""Makes an extension module independent of the C++ libraries on the machine and in the process.

Other packages bring their own protobuf, abseil, LLVM and libstdc++, and some load them globally.
So the module gets private copies, in which each file and each symbol has a name of its own: the
dynamic linker can then bind neither side to the other, whichever is imported first.

Usage: isolate.py READELF PATCHELF SDK_LIBRARIES METHOD FILE...
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

FILE_PREFIX = "weft-"
SYMBOL_PREFIX = "weft."

# Threads are unwound by the one copy that the C library itself loads.
SHARED_WITH_THE_SYSTEM = {"libgcc_s.so.1"}


@dataclass
class Isolator:
    readelf: str
    patchelf: str
    sdk: Path

    def needed(self, file: Path) -> list[str]:
        """The SDK's libraries that the file loads directly."""
        listing = subprocess.check_output([self.readelf, "--needed-libs", file], text=True)
        names = re.findall(r"^  (\S+)$", listing, re.MULTILINE)
        return [n for n in names if n not in SHARED_WITH_THE_SYSTEM and (self.sdk / n).exists()]

    def closure(self, files: Iterable[Path]) -> list[str]:
        names = list({name for file in files for name in self.needed(file)})
        for name in names:  # It grows on the way.
            names.extend(n for n in self.needed(self.sdk / name) if n not in names)
        return sorted(names)

    def defined_symbols(self, file: Path) -> set[str]:
        listing = subprocess.check_output([self.readelf, "--dyn-syms", "--wide", file], text=True)
        rows = (line.split() for line in listing.splitlines())
        # The sections are numbered; what is undefined, or only names a version, has a word there.
        return {row[7].split("@")[0] for row in rows if len(row) == 8 and row[6].isdigit()}

    def copy(self, source: Path, copy: Path, renames: Path, search_path: str) -> None:
        shutil.copyfile(source, copy)
        subprocess.run([self.patchelf, "--rename-dynamic-symbols", renames, copy], check=True)
        flags = ["--force-rpath", "--set-rpath", search_path, "--set-soname", copy.name]
        for name in self.needed(source):
            flags += ["--replace-needed", name, FILE_PREFIX + name]
        subprocess.run([self.patchelf, *flags, copy], check=True)

    def list_libraries(self, output: Path, *modules: Path) -> None:
        """A step of its own, so that a change to a module seldom repeats the next one."""
        output.write_text("\n".join(self.closure(modules)))

    def copy_libraries(self, folder: Path, renames: Path, listing: Path) -> None:
        names = listing.read_text().split()
        symbols = {symbol for name in names for symbol in self.defined_symbols(self.sdk / name)}
        renames.write_text("".join(f"{s} {SYMBOL_PREFIX}{s}\n" for s in sorted(symbols)))
        for name in names:
            self.copy(self.sdk / name, folder / (FILE_PREFIX + name), renames, "$ORIGIN")

    def copy_module(self, output: Path, module: Path, renames: Path) -> None:
        self.copy(module, output, renames, "$ORIGIN/_libraries")


if __name__ == "__main__":
    readelf, patchelf, sdk, step, *files = sys.argv[1:]
    getattr(Isolator(readelf, patchelf, Path(sdk)), step)(*map(Path, files))
