"""Makes binaries independent of the C++ libraries on the machine and in the process.

Other packages bring their own protobuf, abseil, LLVM and libstdc++, and some load them globally.
So the binaries get private copies, in which each file and each symbol of a C++ library has a name
of its own: the dynamic linker can then bind neither side to the other, whichever loads first.

Usage: isolate.py SDK PATCHELF FILE_PREFIX METHOD ARGUMENT...
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

CXX_LIBRARY = "libstdc++.so.6"
LLVM_LIBRARY = "libLLVM.so.22.1"

# These are linked again from their archives, with only the parts in use: less than half of each.
# That makes the bundle smaller, and a process quicker to start and lighter.
RELINKED = {CXX_LIBRARY: "lib/gcc/*/*/libstdc++.a", LLVM_LIBRARY: "lib/libLLVM*.a"}

# lld registers every back end of LLVM. It gets a harmless function in place of these.
UNUSED_BACK_END = re.compile(r"LLVMInitialize(?!X86|AArch64|NVPTX)\w+")
HARMLESS = "LLVMInitializeX86TargetInfo"

# Threads are unwound by the one copy that the C library itself loads.
SHARED_WITH_THE_SYSTEM = {"libgcc_s.so.1"}

# LLVM needs this only to merge Windows manifests, which is not among the parts in use.
LEFT_OUT = {"libxml2.so.16"}

LINKER_SYMBOLS = {"__bss_start", "_edata", "_end", "_fini", "_init"}


class Symbol(NamedTuple):
    name: str
    version: str
    section: str  # A number, "UND" if it is imported, or "ABS" if it only names a version.


def private_name(name: str) -> str:
    """Has the length and the GNU hash (`33 * h + c`) of `name`, so no table grows or moves."""
    return chr(ord(name[0]) + 1) + chr(ord(name[1]) - 33) + name[2:]


def overwrite(old: str, new: str) -> str:
    """Keeps the end of `old`, which the string table may also use as another name."""
    return new if len(new) == len(old) else new + "\0" + old[len(new) + 1 :]


@dataclass
class Isolator:
    sdk: Path
    patchelf: str
    file_prefix: str  # Takes the place of "lib".

    def run(self, tool: str, *arguments: str | Path) -> str:
        return subprocess.check_output([self.sdk / "bin" / tool, *arguments], text=True)

    def library(self, name: str) -> Path:
        return self.sdk / "lib" / name

    def needed(self, file: Path) -> list[str]:
        """The SDK's libraries that the file loads directly."""
        names = re.findall(r"^  (\S+)$", self.run("llvm-readelf", "--needed-libs", file), re.M)
        others = SHARED_WITH_THE_SYSTEM | LEFT_OUT
        return [n for n in names if n not in others and self.library(n).exists()]

    def closure(self, files: Iterable[Path]) -> list[str]:
        names = list({name for file in files for name in self.needed(file)})
        for name in names:  # It grows on the way.
            names.extend(set(self.needed(self.library(name))) - set(names))
        return sorted(names)

    def symbols(self, file: Path) -> list[Symbol]:
        listing = self.run("llvm-readelf", "--dyn-syms", "--wide", file)
        rows = re.findall(r"^ *\d+:(?: +\S+){5} +(\w+) ([^@\n]+)@*(.*)$", listing, re.M)
        return [Symbol(name, version, section) for section, name, version in rows]

    def exports(self, library: str) -> set[str]:
        names = {s.name for s in self.symbols(self.library(library)) if s.section.isdigit()}
        return names - LINKER_SYMBOLS

    def plan(self, output: str, *binaries: str) -> None:
        """A step of its own, so that a change to a binary seldom repeats copy_libraries."""
        libraries = self.closure(map(Path, binaries))
        renames = {name: self.file_prefix + name.removeprefix("lib") for name in libraries}
        for name in libraries:
            if name == CXX_LIBRARY or CXX_LIBRARY in self.needed(self.library(name)):
                renames |= {symbol: private_name(symbol) for symbol in self.exports(name)}
        users = [*map(Path, binaries), *map(self.library, libraries)]
        imports = {s.name: s.version for u in users for s in self.symbols(u) if s.section == "UND"}
        in_use = {
            library: {name: imports[name] for name in self.exports(library) if imports.get(name)}
            for library in RELINKED.keys() & libraries
        }
        plan = {"libraries": libraries, "renames": renames, "in_use": in_use}
        Path(output).write_text(json.dumps(plan, sort_keys=True))

    def copy(self, source: Path, copy: Path, renames: dict[str, str], search_path: str) -> None:
        self.run("llvm-strip", source, "-o", copy)
        copy.chmod(0o755)
        if self.needed(copy):
            flags = ["--force-rpath", "--set-rpath", search_path]
            subprocess.run([self.patchelf, *flags, copy], check=True)

        expected = {renames.get(symbol.name, symbol.name) for symbol in self.symbols(copy)}
        row = self.run("llvm-readelf", "--sections", "--wide", copy).split(" .dynstr ")[1].split()
        offset, size = int(row[2], 16), int(row[3], 16)
        with copy.open("r+b") as file:
            file.seek(offset)
            names = file.read(size).decode().split("\0")
            file.seek(offset)
            file.write("\0".join(overwrite(n, renames.get(n, n)) for n in names).encode())
        if missing := expected - {symbol.name for symbol in self.symbols(copy)}:
            sys.exit(f"{source}: renaming fails for {missing}, which share bytes with other names")

    def relink(self, output: Path, versions: dict[str, str]) -> None:
        """Links the library of that name, with only `versions`' symbols and what they need."""
        nodes: dict[str, str] = defaultdict(str)
        for name, version in versions.items():
            nodes[version] += f"{name}; "
        script = output.with_suffix(".lds")
        script.write_text(
            "".join(f"{v} {{ global: {names}local: *; }};\n" for v, names in nodes.items())
        )
        flags = ["-shared", "-fuse-ld=lld", f"-Wl,-soname,{output.name},--version-script={script}"]
        flags += ["-Wl,--gc-sections,--as-needed,--icf=safe,-z,defs,-Bsymbolic-functions"]
        # Loading runs hundreds of constructors. Scattered, they would page in half of LLVM's code.
        flags += ["-Wl,-z,keep-text-section-prefix"]
        for name in versions:
            is_unused = UNUSED_BACK_END.fullmatch(name)
            flags += [f"-Wl,--defsym={name}={HARMLESS}" if is_unused else f"-Wl,-u,{name}"]
        inputs = sorted(self.sdk.glob(RELINKED[output.name]))
        inputs += map(self.library, self.needed(self.library(output.name)))
        system = ["-lm", "-ldl", "-lrt", "-pthread", "-shared-libgcc"]
        self.run("clang", *flags, *inputs, *system, "-o", output)

    def copy_libraries(self, folder: str, plan_file: str) -> None:
        plan = json.loads(Path(plan_file).read_text())
        with tempfile.TemporaryDirectory() as scratch:
            sources = {name: self.library(name) for name in plan["libraries"]}
            for name, versions in plan["in_use"].items():
                sources[name] = Path(scratch, name)
                self.relink(sources[name], versions)
            for name, source in sources.items():
                self.copy(source, Path(folder, plan["renames"][name]), plan["renames"], "$ORIGIN")

    def copy_binary(self, output: str, binary: str, plan_file: str, search_path: str) -> None:
        renames = json.loads(Path(plan_file).read_text())["renames"]
        self.copy(Path(binary), Path(output), renames, search_path)


if __name__ == "__main__":
    sdk, patchelf, file_prefix, method, *arguments = sys.argv[1:]
    getattr(Isolator(Path(sdk), patchelf, file_prefix), method)(*arguments)
