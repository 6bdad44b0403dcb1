"""The bytes of a raw file, and reads from them that cannot pass their end."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import DTypeLike, NDArray

from genesift.engine.errors import InputError
from genesift.engine.io.files import read_within

MAX_BYTES = 1 << 30
"""Of one file, after unpacking."""
MAX_CELLS = 1 << 24
"""Of one chip."""
_SETTING = re.compile(rb"^(\w+)=([^\r\n]*)", re.MULTILINE)


class FormatError(Exception):
    """What is wrong with a file. ``parsing`` adds its name and the fix."""


class Grid(NamedTuple):
    columns: int
    rows: int

    def __str__(self) -> str:
        return f"{self.columns:,} columns × {self.rows:,} rows"

    @property
    def cells(self) -> int:
        return self.columns * self.rows

    def cells_at(self, x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.int64]:
        if ((x < 0) | (x >= self.columns) | (y < 0) | (y >= self.rows)).any():
            raise FormatError(f"a cell lies outside its {self}")
        return x.astype(np.int64) + self.columns * y.astype(np.int64)


def checked_grid(columns: int, rows: int) -> Grid:
    grid = Grid(columns, rows)
    if min(grid) < 1 or grid.cells > MAX_CELLS:
        raise FormatError(f"it claims {grid}, and a chip has from 1 to {MAX_CELLS:,} cells")
    return grid


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise InputError(f"{path} cannot be read as {kind}: {error}. Get a complete, unedited copy of it.") from None


def read_content(path: Path) -> bytes:
    excess = f"holds over {MAX_BYTES >> 20:,} MiB, the limit for a raw file. Check that it is one."
    return bytes(read_within(path, MAX_BYTES, excess))


class Cursor:
    """Reads binary fields in turn. ``order`` is ``<`` or ``>``, as in ``struct``."""

    def __init__(self, content: bytes, order: str) -> None:
        self.content, self.order, self.offset = memoryview(content), order, 0

    def take(self, size: int) -> memoryview:
        if size < 0 or not 0 <= self.offset <= len(self.content) - size:
            raise FormatError("it is truncated, or claims more than it holds")
        self.offset += size
        return self.content[self.offset - size : self.offset]

    def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(self.order + layout, self.take(struct.calcsize(self.order + layout)))

    def integer(self) -> int:
        return int(self.fields("i")[0])

    def prefixed(self, width: int = 1) -> bytes:
        """A length, and then that many characters of ``width`` bytes."""
        return bytes(self.take(width * self.integer()))

    def array(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        return np.frombuffer(self.take(count * np.dtype(dtype).itemsize), dtype)


class Header:
    """The ``Name=value`` lines of an Affymetrix header."""

    def __init__(self, lines: bytes) -> None:
        self._values: dict[bytes, bytes] = dict(_SETTING.findall(lines))

    def text(self, name: str) -> str:
        return self._values.get(name.encode(), b"").decode("latin-1").strip()

    def count(self, name: str) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", value := self.text(name)):
            raise FormatError(f"a line {name}= is missing, or holds no count")
        return int(value)

    def grid(self) -> Grid:
        return checked_grid(self.count("Cols"), self.count("Rows"))


def tab_columns(rows: bytes | memoryview, header: list[str], types: Mapping[str, Any]) -> list[Any]:
    """Some named columns of unquoted, tab-separated rows, as Arrow arrays."""
    if absent := [name for name in types if name not in header]:
        raise FormatError(f"its table has no column {absent[0]}")
    wanted = {f"f{header.index(name)}": kind for name, kind in types.items()}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(rows),
            pyarrow.csv.ReadOptions(autogenerate_column_names=True),
            pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted), null_values=[]),
        )
    except (pa.ArrowInvalid, pa.ArrowKeyError) as error:
        raise FormatError(f"a row of its table is truncated or damaged ({str(error)[:120]})") from None
    return list(table.columns)
