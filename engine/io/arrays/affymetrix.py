"""Affymetrix's files: a CEL has each cell's intensity, and a CDF says which cells match which probe set."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from genesift.engine.errors import InputError
from genesift.engine.io.arrays.content import (
    MAX_CELLS,
    Cursor,
    FormatError,
    Grid,
    Header,
    checked_grid,
    parsing,
    read_content,
    tab_columns,
)
from genesift.engine.names import quoted
from genesift.kernels.arrays import Bools, Ints

CEL_STARTS = (b"[CEL]", b"\x40\0\0\0\x04\0\0\0", b"\x3b\x01")
"""Of text (version 3), binary (version 4) and Calvin (Command Console) files."""
_CEL_CELL = np.dtype([("mean", "<f4"), ("sd", "<f4"), ("pixels", "<i2")])
_CALVIN_FLOAT = (6, 4)
"""A column's type code and size."""
_MAX_PARAMETERS = 100_000
_CEL_HEADER_BYTES = 1 << 20
_CELL_HEADER = re.compile(rb"^CellHeader=([^\r\n]*)", re.MULTILINE)
_CHIP = re.compile(r"[\s\x14]([^\s\x14]+)\.1sq")
_CDF_TEXT_START, _CDF_BINARY_START = b"[CDF]", b"\x43\0\0\0"
MAX_UNITS = 1 << 21
"""Of units, and of their blocks."""
_TEXT_EXPRESSION, _BINARY_EXPRESSION = 3, 1
"""The two formats number the types of unit differently."""
_CDF_CELL = np.dtype(
    [("atom", "<i4"), ("x", "<u2"), ("y", "<u2"), ("position", "<i4"), ("probe", "S1"), ("target", "S1")]
)
_NAME_BYTES = 64
_CDF_HEADER_BYTES = 1 << 16
_SECTION = re.compile(rb"\n\[Unit\d+(_Block\d+)?\]")
_BASE_PAIRS = b"AT At aT at TA Ta tA ta CG Cg cG cg GC Gc gC gc".split()


class Cel(NamedTuple):
    chip: str
    """Empty if the file does not name it."""
    grid: Grid
    intensities: NDArray[Any]
    """Cell (x, y) is at x + columns·y. Masked and outlier cells keep their values."""


def read_cel(path: Path) -> Cel:
    content = read_content(path)
    with parsing(path, "a CEL file"):
        for start, parse in zip(CEL_STARTS, (_text_cel, _binary_cel, _calvin_cel), strict=True):
            if content.startswith(start):
                return parse(content)
        raise FormatError("its header is not that of a text, binary or Calvin CEL file")


def _chip(header: Header) -> str:
    """The scanner's header names the chip's library file."""
    found = _CHIP.search(f" {header.text('DatHeader')}")
    return found.group(1) if found else ""


def _check_cells(cells: int, grid: Grid) -> None:
    if cells != grid.cells:
        raise FormatError(f"it has {cells:,} cells where {grid} need {grid.cells:,}, so it may be truncated")


def _text_cel(content: bytes) -> Cel:
    names = _CELL_HEADER.search(content, 0, _CEL_HEADER_BYTES)
    if not names:
        raise FormatError("it has no table of intensities")
    header = Header(content[: names.start()])
    grid, end = header.grid(), content.find(b"\n[", names.end())
    rows = memoryview(content)[names.end() : end if end >= 0 else None]
    columns = tab_columns(
        rows, names.group(1).decode("latin-1").split(), {"X": pa.int32(), "Y": pa.int32(), "MEAN": pa.float64()}
    )
    x, y, means = (column.to_numpy() for column in columns)
    _check_cells(len(means), grid)
    cells = grid.cells_at(x, y)
    if np.bincount(cells).max() > 1:
        raise FormatError("it lists a cell twice")
    intensities = np.empty(grid.cells)
    intensities[cells] = means
    return Cel(_chip(header), grid, intensities)


def _binary_cel(content: bytes) -> Cel:
    cursor = Cursor(content, "<")
    _magic, _version, *sides, cells = cursor.fields("5i")
    header = Header(cursor.prefixed()[:_CEL_HEADER_BYTES])
    # The vendor's documents and its programs disagree on which side comes first. The text names them.
    grid = header.grid()
    if sorted(sides) != sorted(grid):
        raise FormatError("its two headers disagree on the chip's size")
    _check_cells(cells, grid)
    _algorithm, _parameters = cursor.prefixed(), cursor.prefixed()
    _margin, _outliers, _masked, _subgrids = cursor.fields("4i")
    return Cel(_chip(header), grid, cursor.array(_CEL_CELL, cells)["mean"])


def _calvin_cel(content: bytes) -> Cel:
    cursor = Cursor(content, ">")
    _magic, _version, _groups, first_group = cursor.fields("BBiI")
    kind = cursor.prefixed().decode("latin-1")
    if kind != "affymetrix-calvin-intensity":
        raise FormatError(f"it holds {quoted(kind)}, not the intensities of one channel")
    _file_id, _created, _locale = cursor.prefixed(), cursor.prefixed(2), cursor.prefixed(2)
    parameters = _calvin_parameters(cursor)
    columns, rows = (int.from_bytes(parameters.get(f"affymetrix-cel-{side}", b"")[:4]) for side in ("cols", "rows"))
    grid = checked_grid(columns, rows)
    cursor.offset = first_group
    chip = _wide(parameters.get("affymetrix-array-type", b""))
    return Cel(chip, grid, _calvin_intensities(cursor, grid))


def _calvin_intensities(cursor: Cursor, grid: Grid) -> NDArray[Any]:
    """The first data set of the group at the cursor."""
    _next_group, cursor.offset = cursor.fields("II")
    first_value, _next_set = cursor.fields("II")
    name = _wide(cursor.prefixed(2))
    _calvin_parameters(cursor)
    columns, _column_name, column_type = cursor.integer(), cursor.prefixed(2), cursor.fields("bi")
    if (name, columns, column_type) != ("Intensity", 1, _CALVIN_FLOAT):
        raise FormatError("its first table is not one of intensities")
    _check_cells(cursor.integer(), grid)
    cursor.offset = first_value
    return cursor.array(">f4", grid.cells)


def _calvin_parameters(cursor: Cursor) -> dict[str, bytes]:
    count = cursor.integer()
    if count > _MAX_PARAMETERS:
        raise FormatError(f"it claims {count:,} parameters, and the limit is {_MAX_PARAMETERS:,}")
    triples = [(cursor.prefixed(2), cursor.prefixed(), cursor.prefixed(2)) for _ in range(count)]
    return {_wide(name): value for name, value, _mime_type in triples}


def _wide(text: bytes) -> str:
    return text.decode("utf-16-be", "replace").partition("\0")[0]


class Cdf(NamedTuple):
    path: Path
    chip: str
    """A binary CDF does not name its chip, so its file name stands in."""
    grid: Grid
    probe_sets: list[str]
    sizes: Ints
    cells: Ints
    """The perfect-match cells, set after set. A cell may serve several sets."""
    left_out: int
    """The blocks that are not for expression, or have no perfect match."""


@dataclass
class _Blocks:
    """The expression blocks met so far, with their cells as they are stored."""

    names: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    stored: list[memoryview] = field(default_factory=list)
    count: int = 0
    cells: int = 0

    def add(self, name: str, size: int, stored: memoryview, expression: bool) -> None:
        self.count, self.cells = self.count + 1, self.cells + size
        if self.count > MAX_UNITS or self.cells > MAX_CELLS:
            raise FormatError(f"it lists over {MAX_UNITS:,} blocks or {MAX_CELLS:,} cells, which are the limits")
        if expression and size:
            self.names.append(name)
            self.sizes.append(size)
            self.stored.append(stored)


def read_cdf(path: Path) -> Cdf:
    content = read_content(path)
    with parsing(path, "a CDF file"):
        if not content.startswith((_CDF_TEXT_START, _CDF_BINARY_START)):
            raise FormatError("its header is not that of a text or binary CDF file")
        return (_text_cdf if content.startswith(_CDF_TEXT_START) else _binary_cdf)(path, content)


def _as_cdf(path: Path, chip: str, grid: Grid, blocks: _Blocks, cells: Ints, perfect: Bools) -> Cdf:
    if not perfect.any():
        raise InputError(f"{path} lists no probe sets for expression. Give --cdf the CDF of an expression array.")
    block = np.repeat(np.arange(len(blocks.names)), blocks.sizes)[perfect]
    # Blocks of one name are one probe set.
    sets, names = pd.factorize(np.array(blocks.names, object)[block])
    in_order = cells[perfect][np.argsort(sets, kind="stable")]
    left_out = blocks.count - len(np.unique(block))
    return Cdf(path, chip or path.name, grid, list(names), np.bincount(sets), in_order, left_out)


def _are_complements(probe: NDArray[Any], target: NDArray[Any]) -> Bools:
    """A perfect match has the complement of the target's middle base, and a mismatch has another."""
    return np.isin(np.strings.add(probe, target), _BASE_PAIRS)


def _check_units(units: int) -> None:
    if units > MAX_UNITS:
        raise FormatError(f"it claims {units:,} units, and the limit is {MAX_UNITS:,}")


def _binary_cdf(path: Path, content: bytes) -> Cdf:
    cursor = Cursor(content, "<")
    _magic, version, columns, rows, units, quality_units = cursor.fields("iiHHii")
    if version != 1:
        raise FormatError(f"it is of binary version {version}, and only version 1 and text are read")
    grid, _reference = checked_grid(columns, rows), cursor.prefixed()
    _check_units(units)
    _unit_names, _quality_offsets = cursor.take(_NAME_BYTES * units), cursor.take(4 * quality_units)
    blocks = _Blocks()
    for offset in cursor.array("<i4", units).tolist():
        cursor.offset = offset
        kind, _direction, _atoms, block_count, *_ = cursor.fields("HBiiiiB")
        for _ in range(block_count):
            _atoms, size, *_, name = cursor.fields(f"iiBBii{_NAME_BYTES}s")
            stored = cursor.take(size * _CDF_CELL.itemsize)
            blocks.add(name.partition(b"\0")[0].decode("latin-1"), size, stored, kind == _BINARY_EXPRESSION)
    cells = np.frombuffer(b"".join(blocks.stored), _CDF_CELL)
    perfect = _are_complements(cells["probe"], cells["target"])
    return _as_cdf(path, "", grid, blocks, grid.cells_at(cells["x"], cells["y"]), perfect)


def _text_cdf(path: Path, content: bytes) -> Cdf:
    chip = Header(content[:_CDF_HEADER_BYTES].partition(b"[Chip]")[2].partition(b"\n[")[0])
    grid, claimed = chip.grid(), chip.count("NumberOfUnits")
    _check_units(claimed)
    blocks, headers, units, awaited, expression = _Blocks(), set(), 0, 0, False
    for is_block, settings, start, end in _sections(content):
        if is_block:
            name, size = settings.text("Name"), settings.count("NumCells")
            if content.count(b"\nCell", start, end) != size:
                raise FormatError(f"{quoted(name)} lacks the {size:,} cells that it claims, so it may be truncated")
            blocks.add(name, size, memoryview(content)[start:end], expression)
            headers |= {settings.text("CellHeader")} if expression else set()
            awaited -= 1
        elif (units := units + 1) > claimed:
            break
        else:
            expression = settings.count("UnitType") == _TEXT_EXPRESSION
            awaited += settings.count("NumberBlocks")
    if units != claimed or awaited:
        raise FormatError(f"it does not hold the {claimed:,} whole units that it claims, so it may be truncated")
    if len(headers) > 1:
        raise FormatError("its blocks differ in their columns")
    return _as_cdf(path, chip.text("Name"), grid, blocks, *_text_cells(blocks, "".join(headers).split(), grid))


def _sections(content: bytes) -> Iterator[tuple[bool, Header, int, int]]:
    """For each unit and block: whether it is a block, its settings, and where its rows of cells start and end."""
    marks = ((bool(mark.group(1)), mark.start()) for mark in _SECTION.finditer(content))
    for (is_block, start), (_, end) in pairwise(chain(marks, [(False, len(content))])):
        first_row = content.find(b"\nCell1=", start, end)
        rows = first_row if first_row >= 0 else end
        yield is_block, Header(content[start : min(rows, start + _CDF_HEADER_BYTES)]), rows, end


def _text_cells(blocks: _Blocks, header: list[str], grid: Grid) -> tuple[Ints, Bools]:
    if not blocks.stored:
        return np.empty(0, np.int64), np.empty(0, bool)
    types = {"X": pa.string(), "Y": pa.int32(), "PBASE": pa.binary(1), "TBASE": pa.binary(1)}
    numbered, y, *bases = tab_columns(b"".join(blocks.stored), header, types)
    # A row's first field is "Cell7=" and its X.
    x = pc.struct_field(pc.extract_regex(numbered, r"^Cell\d+= *(?P<x>\d{1,9})$"), "x")
    if x.null_count or len(x) != sum(blocks.sizes):
        raise FormatError("its list of cells has a malformed row")
    probe, target = (column.to_numpy().astype("S1") for column in bases)
    return grid.cells_at(pc.cast(x, pa.int32()).to_numpy(), y.to_numpy()), _are_complements(probe, target)
