"""What a pickled session carries of its model."""

import os
from pathlib import Path

from weft import _native
from weft._errors import InvalidArgument

Stamp = tuple[int, int] | None


def stamp_of(source: str | bytes) -> Stamp:
    """Changes when a file does."""
    if isinstance(source, bytes) or not os.path.exists(source):
        return None
    status = os.stat(source)
    return status.st_size, status.st_mtime_ns


def portable(source: str | bytes, stamp: Stamp) -> str | bytes:
    """The contents of a file that sessions also take as bytes, else `source` itself."""
    if isinstance(source, bytes):
        return source
    if stamp_of(source) != stamp:
        raise InvalidArgument(
            f"cannot pickle the session: {source} has changed since it was opened"
        )
    is_whole = source.endswith(".onnx") and not _native.has_external_data(os.fsencode(source))
    return Path(source).read_bytes() if is_whole or source.endswith(".weftx") else source
