"""A file's bytes, unpacked if its name ends in ``.gz``."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from genesift.engine.errors import InputError
from genesift.engine.studies.file_names import is_gzipped

Content: TypeAlias = bytes | bytearray

_CHUNK_BYTES = 16 << 20


def read_start(path: Path, size: int) -> bytes:
    with _opened(path) as stream:
        return bytes(stream.read(size))


def read_within(path: Path, most: int) -> Content | None:
    """None if there are more than ``most`` bytes."""
    with _opened(path) as stream:
        if path.is_file() and not is_gzipped(path):
            return bytes(stream.read()) if path.stat().st_size <= most else None
        content = bytearray()
        while len(content) <= most and (chunk := stream.read(_CHUNK_BYTES)):
            content += chunk
    return content if len(content) <= most else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, pa.input_stream(file, "gzip") if is_gzipped(path) else file as stream:
            yield stream
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{path} cannot be read ({reason}). Check that it is whole and readable.") from None
