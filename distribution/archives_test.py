"""The archives, unpacked somewhere else."""

import re
import subprocess
from pathlib import Path

import pytest
import weft

C_LIBRARY = r"ld-linux-x86-64|lib(c|dl|gcc_s|m|pthread|rt)\.so"
MODEL = Path("testdata/examples/linear.onnx").resolve()


def run(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    for name in ["tools", "runtime"]:
        run("tar", "-xf", f"distribution/weft-{name}.tar.gz", "-C", folder)
    return folder


def test_binaries_load_only_their_own_files_and_the_c_library(folder):
    binaries = [*folder.glob("weft-tools/bin/*"), folder / "weft-runtime/lib/libweft.so.1"]
    assert len(binaries) == 8
    for binary in binaries:
        listing = run("ldd", binary)
        assert "not found" not in listing
        assert "weft-build/sdk" not in listing.replace(str(folder), "")
        for path in re.findall(r"=> (.*) \(", listing):
            assert path.startswith(str(binary.parent)) or re.match(C_LIBRARY, Path(path).name)


def test_tools_work_through_links(folder, tmp_path):
    for name in ["weft-compile", "weft-vm"]:
        (tmp_path / name).symlink_to(folder / "weft-tools/bin" / name)
    run(tmp_path / "weft-compile", MODEL, "-o", tmp_path / "m.weftx")
    call = [tmp_path / "weft-vm", tmp_path / "m.weftx", "--input=1x3xf32=1 2 3"]
    run(*call, f"--output=@{tmp_path}/y.npz")
    assert "[22.5 27]" in run(*call)
    assert "all match" in run(*call, f"--expected_output=@{tmp_path}/y.npz")


def test_everything_has_one_version(folder):
    for tool in folder.glob("weft-tools/bin/*"):
        assert run(tool, "--version") == f"{tool.name} {weft.__version__}\n"
    package = (folder / "weft-runtime/lib/pkgconfig/weft.pc").read_text()
    assert f"Version: {weft.__version__}\n" in package


def test_the_runtime_is_under_5_mb(folder):
    assert sum(path.stat().st_size for path in folder.glob("weft-runtime/**/*")) < 5_000_000


@pytest.mark.parametrize(
    "archive, packages",
    [
        ("weft-runtime", {"libabseil", "libprotobuf", "libre2-11", "libstdcxx", "xxhash"}),
        ("weft-tools", {"cuda-nvvm-impl", "libllvm22", "libonnx", "libzip", "lld", "openssl"}),
    ],
)
def test_licences_are_included(folder, archive, packages):
    licenses = folder / archive / "licenses"
    assert packages <= {path.name for path in licenses.iterdir() if any(path.glob("*"))}
    assert (folder / archive / "LICENSE").read_text()
