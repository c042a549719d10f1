"""Downloads or exports each model into the folder WEFT_MODELS, unless it is already there."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).parent
FOLDER = Path(os.environ["WEFT_MODELS"])
PUBLISHED = FOLDER / "published"


def _made_once(path: Path, make: Callable[[Path], object]) -> Path:
    """`make` fills a folder. The model leaves it last, so an interrupted run starts again."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            make(Path(folder))
            for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
                shutil.move(file, path.parent / file.name)
    return path


def _python(*arguments: str | Path, **variables: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, env=os.environ | variables)


def benchmark(name: str) -> Path:
    script = HERE.parent / "benchmarks/export.py"
    return _made_once(FOLDER / f"{name}.onnx", lambda folder: _python(script, folder, name))


def derived(original: str, recipe: str) -> Path:
    """What a recipe of quantized.py makes of a model of the suite."""
    script, path = HERE.parent / "benchmarks/quantized.py", FOLDER / f"{original}-{recipe}.onnx"
    if not path.exists():
        benchmark(original)
        _python(script, FOLDER, path.stem)
    return path


def dynamo(name: str) -> Path:
    script = HERE / "export_dynamo.py"
    path = PUBLISHED / "dynamo" / f"{name}.onnx"
    return _made_once(path, lambda folder: _python(script, folder / path.name))


def from_hub(repository: str, file: str) -> Path:
    import huggingface_hub

    folder = PUBLISHED / repository.split("/")[1]
    if not (folder / file).exists():
        huggingface_hub.hf_hub_download(repository, file, local_dir=folder)
    return folder / file


def silero_vad() -> Path:
    def extract(folder: Path) -> None:
        _python("-m", "pip", "download", "--no-deps", "--dest", folder, "silero-vad==6.3")
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            (folder / "silero_vad.onnx").write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))

    return _made_once(PUBLISHED / "silero/silero_vad.onnx", extract)


def _with_optimum(requirements: str, *arguments: str | Path) -> None:
    """optimum needs an older transformers than the other exports do."""
    with tempfile.TemporaryDirectory() as packages:
        file = HERE / requirements
        _python("-m", "pip", "install", "--no-deps", "--target", packages, "-r", file)
        _python(*arguments, PYTHONPATH=packages)


def merged_distilgpt2() -> Path:
    def export(folder: Path) -> None:
        _with_optimum("optimum_requirements.txt", HERE / "export_merged_decoder.py", folder)

    return _made_once(PUBLISHED / "distilgpt2/decoder_model_merged.onnx", export)


def exported(repository: str) -> Path:
    def export(folder: Path) -> None:
        command = "-m", "optimum.commands.optimum_cli", "export", "onnx", "--model", repository
        _with_optimum("optimum_cli_requirements.txt", *command, folder)

    return _made_once(PUBLISHED / repository.split("/")[1] / "model.onnx", export)
