"""Excel workbooks. A sheet is turned into text, so that it is read by the same rules as a CSV file."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from genesift.engine.errors import InputError
from genesift.engine.io.files import read_start, read_within
from genesift.engine.io.formats.delimited import Delimited, HeaderTest, locate_table
from genesift.engine.io.formats.expression_table import with_read_errors
from genesift.engine.names import column_key, listing

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
MAX_CELLS = 50_000_000
"""In one sheet, counting the empty ones above and to the left of a value."""
MAX_UNPACKED = 2 << 30
_XLSX_START, _XLS_START = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_BLOCK_BYTES, _LONGEST_CELL = 16 << 20, 1 << 16
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^<>]*(?<!/)>')
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f\b[^<>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>')
"""A cell with a formula and no result, as scripts write it. It would pass for a missing value."""
_DAY_ZERO, _LEAP_DAY = datetime.date(1899, 12, 30), datetime.date(1900, 3, 1)
"""Excel counts a 29 February 1900, so its earlier days are one off."""
_FIRST_TYPED_YEAR = 2000


def is_workbook(path: Path) -> bool:
    """By its content, since many programs call their tab-separated text ``.xls``."""
    return read_start(path, len(_XLSX_START)) in (_XLSX_START, _XLS_START)


def has_sheet(path: Path, name: str) -> bool:
    with _opened(path) as book:
        return name in map(column_key, book.sheet_names)


def workbook_table(path: Path, name: str, is_header: HeaderTest = None, *, header_optional: bool = False) -> Delimited:
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(workbook_rows(path, name))
    return locate_table(path, text.getvalue().encode(), is_header, header_optional=header_optional, separators="\t")


def workbook_rows(path: Path, name: str) -> list[list[str]]:
    """The cells of the sheet of this name, or else of the only visible sheet that holds anything."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    with _opened(path) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        titles = [sheet.name for sheet in sheets if column_key(sheet.name) == name] or [
            sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible
        ]
        filled = {title: rows for title in titles if (rows := _rows(book, title))}
    if len(filled) > 1:
        raise InputError(
            f"{path} has the sheets {listing(filled)}, so it is unclear which to read. Name that one '{name}'."
        )
    return next(iter(filled.values()), [])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from python_calamine import load_workbook

    excess = f"unpacks to over {MAX_UNPACKED >> 30} GiB, which is the limit. Save it as CSV."
    content = read_within(path, MAX_UNPACKED, excess)
    with with_read_errors(path, "an Excel workbook"):
        if content.startswith(_XLSX_START):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                    raise InputError(f"{path} {excess}")
                for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
                    with archive.open(name) as sheet:
                        _check_cells(path, sheet)
        with load_workbook(io.BytesIO(content)) as book:
            yield book


def _check_cells(path: Path, sheet: IO[bytes]) -> None:
    """calamine takes memory for every cell up to the farthest, and ends the process if there is none."""
    rest, height, width = b"", 0, 0
    while block := sheet.read(_BLOCK_BYTES):
        block = rest + block
        rest = block[-_LONGEST_CELL:]
        if b"<f" in block and (cell := _UNCALCULATED.search(block)):
            raise InputError(
                f"{path} has a formula without a result, in a cell {cell[1].decode()}. Open it in Excel and save it."
            )
        cells = _FILLED_CELL.findall(block)
        height = max([height, *map(int, {row for _, row in cells})])
        width = max([width, *map(_column_number, {letters for letters, _ in cells})])
        if height * width > MAX_CELLS:
            raise InputError(
                f"{path} has a sheet that exceeds the limit of {MAX_CELLS:,} cells. Clear any stray cells far from "
                "the table, or save it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))


def _rows(book: Any, title: str) -> list[list[str]]:
    """The rows that hold anything."""
    rows = book.get_sheet_by_name(title, load_merged_cells=False).to_python(preserve_errors=True)
    for k in {k for row in rows for k, cell in enumerate(row) if type(cell) is datetime.date}:
        if 2 * sum(isinstance(row[k], int | float) for row in rows) >= len(rows) - 1:
            for row in rows:
                row[k] = _number_under_date(row[k])
    return [cells for row in rows if any(cells := [_text(cell) for cell in row])]


def _number_under_date(cell: object) -> object:
    """Among numbers, a date is a number under a date format.

    But Excel may have made it of a typed 3.5 (3 May of that year) or 3.45 (1 March 1945). Then it stays a date.
    """
    if type(cell) is not datetime.date or cell.year >= _FIRST_TYPED_YEAR or cell.day == 1:
        return cell
    return (cell - _DAY_ZERO).days - (cell < _LEAP_DAY)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, str):
        return " ".join(cell.splitlines()).strip()
    # An error, such as #N/A, has its text as its value.
    return str(getattr(cell, "value", cell))
