"""Finds the table in a CSV or TSV file: its separator, its header, and its rows."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from genesift.engine.errors import InputError
from genesift.engine.io.files import Content, as_utf8, read_within
from genesift.engine.names import NUMBER, column_key, counted, is_missing, quoted, unguarded

MAX_BYTES = 4 << 30
"""Of one file's text, after unpacking."""
MAX_COLUMNS = 250_000
SEPARATORS = ("\t", ";", ",", "|", " ")
"""In order of preference: commas may be decimal ones, and spaces may be padding."""
ID_HEADINGS = (
    *("", "id", "idref", "name", "feature", "probe", "probeid", "sample", "sampleid"),
    *("gene", "genes", "geneid", "genename", "symbol", "genesymbol", "entrez", "entrezid", "ensembl", "ensemblid"),
    *("probeset", "probesetid", "featureid", "targetid", "entrezgeneid", "ensemblgeneid", "hugosymbol"),
    *("hgncsymbol", "mgisymbol", "externalgenename", "genesymbols", "genenames", "symbols", "geneids", "mirna"),
    *("mirnaid", "transcript", "transcriptid", "ensemblgeneidversion", "ensembltranscriptid", "ensemblgene", "ensg"),
)
"""What a first column may be called, as ``column_key`` gives it."""
_SAMPLED_LINES, _SAMPLED_BYTES = 60, 32 << 20
_LINE = re.compile(rb"[^\r\n]+")
_HASHED_HEADER = re.compile(r"^#(?=[^\s#])")
"""``#gene`` on the first line starts a header, unless more such lines follow. ``# gene`` is a comment."""
_NO_TABLE = "holds no table. It needs a header row, and at least one row under it."
HeaderTest = Callable[[list[str]], bool] | None
"""Knows a header by its names, to tell it from a title."""
_Split = tuple[str, list[list[str]], int]
_EMPTY = '\t;,|" \ufeff'


def clean(cell: str) -> str:
    return unguarded(cell.strip())


def count_byte(text: Any, byte: bytes) -> int:
    """In an Arrow buffer, about a megabyte at a time."""
    blocks = np.array_split(np.frombuffer(text, np.uint8), (len(text) >> 20) + 1)
    return sum(int(np.count_nonzero(block == ord(byte))) for block in blocks)


def are_numbers(cells: list[str]) -> bool:
    return all(is_missing(cell) or re.match(NUMBER, cell.replace(",", ".")) for cell in cells)


@dataclass(frozen=True)
class Delimited:
    path: Path
    separator: str
    header: list[str]
    """One name for each field of a row. The first is empty where R left it out."""
    body: Any
    """The bytes after the header, as an Arrow buffer."""
    longest_line: int
    margin: int
    """The number of empty columns to the left of the table."""
    first_rows: Sequence[list[str]] = ()
    """Some of the rows under the header."""
    quoting: bool = True
    """Whether a quote can enclose a cell. In GEO's SOFT tables it is just a character."""

    def texts(self, columns: Sequence[int]) -> list[list[str]]:
        """The clean cells of these columns."""
        return [[clean(cell) for cell in column.to_pylist()] for column in self.parse({}, [], columns).columns]

    def without_top(self, count: int) -> "Delimited":
        """Without so many of its ``first_rows``."""
        ends = (line.end() for line in _LINE.finditer(self.body) if self._cells(line.group()))
        start = max(islice(ends, count), default=0)
        return replace(self, body=self.body[start:], first_rows=self.first_rows[count:])

    def split_last(self) -> tuple["Delimited", list[str]]:
        """The table without its last row, and that row. It is empty if the table does not end in a whole one."""
        lines = _LINE.finditer(self.body, max(len(self.body) - 8 * self.longest_line, 0))
        last = deque((line for line in lines if bytes(line.group()).strip(_EMPTY.encode())), maxlen=1)
        if not (last and (row := self._cells(last[0].group()))):
            return self, []
        first_rows = [other for other in self.first_rows if other != row]
        return replace(self, body=self.body[: last[0].start()], first_rows=first_rows), row

    def _cells(self, line: Any) -> list[str]:
        """Empty unless the line is a row of the table."""
        _, rows, _ = _split([bytes(line).decode(errors="replace")], self.separator)
        return rows[0] if rows and len(rows[0]) == len(self.header) and any(rows[0]) else []

    def parse(self, types: Mapping[int, Any], null_values: list[str], only: Sequence[int] = ()) -> Any:
        """The rows as an Arrow table. Columns are text, but for those that ``types`` lists by number."""
        names = [str(k) for k in range(len(self.header))]
        ragged: list[Any] = []
        # Arrow pays for each column in each block, so a wide table needs large blocks.
        block_size = min(max(4 << 20, 256 * self.longest_line), 1 << 30)

        def on_ragged_row(row: Any) -> str:
            if _is_filler(row.text):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(self.body),
                pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=self.quoting and '"',
                    # Only quotes can hold a line break, and allowing for one slows Arrow down.
                    newlines_in_values=self.quoting and count_byte(self.body, b'"') > 0,
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={name: types.get(k, pa.string()) for k, name in enumerate(names)},
                    null_values=null_values,
                    include_columns=[names[k] for k in only],
                ),
            )
        except pa.ArrowInvalid as error:
            if ragged:
                row = ragged[0]
                raise InputError(
                    f"{self.path}: the row that starts {quoted(row.text)} has {counted(row.actual_columns, 'field')}, "
                    f"where the table has {row.expected_columns:,}. Correct or remove that row; if it is the last, "
                    "the file may be truncated."
                ) from None
            if types:
                raise
            raise InputError(f"{self.path} cannot be read as a table ({error}). Save it as UTF-8 CSV.") from None


def open_delimited(path: Path, is_header: HeaderTest = None, *, header_optional: bool = False) -> Delimited:
    """Read a file and locate its table. The arguments are those of ``locate_table``."""
    return locate_table(path, read_bytes(path), is_header, header_optional=header_optional)


def locate_table(
    path: Path,
    content: Content,
    is_header: HeaderTest = None,
    *,
    header_optional: bool = False,
    separators: Sequence[str] = SEPARATORS,
) -> Delimited:
    """The table in a file's content.

    With ``header_optional``, a table in which ``is_header`` knows no header gets empty names, and keeps its first row.
    """
    spans = (match.span() for match in _LINE.finditer(content))
    found = ((content[slice(*span)].decode(), span) for span in takewhile(lambda span: span[0] < _SAMPLED_BYTES, spans))
    sampled = list(islice(((line, span) for line, span in found if line.strip(_EMPTY)), _SAMPLED_LINES))
    lines = [line for line, _ in sampled]
    if lines and not any(map(_HASHED_HEADER.match, lines[1:2])):
        lines[0] = _HASHED_HEADER.sub("", lines[0])
    score = partial(_headerless_score if header_optional else _separator_score, lines, is_header)
    separator, rows, fields = max((_split(lines, separator) for separator in separators), key=score)
    _check_columns(path, fields)

    headers = [k for k, row in enumerate(rows) if _could_be_header(lines[k], row, rows[k + 1 :], fields, is_header)]
    known = [k for k in headers if is_header and is_header(rows[k])]
    if header_optional and not known and fields > 0:
        start = next(k for k, row in enumerate(rows) if _could_be_first_row(lines[k], row, fields, is_header))
        body = pa.py_buffer(content)[sampled[start][1][0] :]
        return Delimited(path, separator, [""] * fields, body, max(map(len, lines)), 0)
    headers = known or headers
    if fields < 1 or not headers:
        raise InputError(f"{path} {_NO_TABLE}")
    header = [""] * (fields - len(rows[headers[0]])) + rows[headers[0]]
    body = pa.py_buffer(content)[sampled[headers[0]][1][1] :]
    full = [header, *(row for row in rows[headers[0] + 1 :] if len(row) == fields)]
    margin = next(k for k in range(fields) if any(row[k] for row in full))
    return Delimited(path, separator, header, body, max(map(len, lines)), margin, full[1:])


def tab_table(
    path: Path, content: Content, start: int, end: int, *, quoting: bool, header: list[str] | None = None
) -> Delimited:
    """A tab-separated table whose position is known. Its first line is the header, unless ``header`` gives one."""
    line = _LINE.search(content, start, end)
    if not line:
        raise InputError(f"{path} {_NO_TABLE}")
    _check_columns(path, content.count(b"\t", *line.span()) + 1)
    body = pa.py_buffer(content)[line.start() if header else line.end() : end]
    return Delimited(path, "\t", header or tab_cells(line.group()), body, len(line.group()), 0, quoting=quoting)


def tab_cells(line: Content) -> list[str]:
    """The cells of one line of a format in which no cell holds a tab."""
    cells = (cell.strip() for cell in line.decode(errors="replace").split("\t"))
    return [clean(cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell) for cell in cells]


def unpadded(cells: list[str]) -> list[str]:
    """Without the empty cells with which a spreadsheet pads its rows."""
    return cells[: next((k + 1 for k in reversed(range(len(cells))) if cells[k]), 0)]


def _check_columns(path: Path, fields: int) -> None:
    if fields > MAX_COLUMNS:
        raise InputError(f"{path} has {fields:,} columns, and the limit is {MAX_COLUMNS:,}. Split the file.")


def read_bytes(path: Path) -> Content:
    """A text file in UTF-8, however it is packed and encoded."""
    excess = f"holds over {MAX_BYTES >> 30} GiB of text, which is the limit. Split it into cohorts."
    return as_utf8(read_within(path, MAX_BYTES, excess))


def _is_filler(line: str) -> bool:
    return not line.strip(_EMPTY) or line.startswith("#")


def _split(lines: list[str], separator: str) -> _Split:
    """The lines as rows of clean cells, and their commonest length, taken from the bottom on a tie."""
    try:
        rows = [[clean(cell) for cell in next(csv.reader([line], delimiter=separator), [])] for line in lines]
    except csv.Error:
        # Under the wrong separator, a row of a wide table is one cell, and longer than the csv module allows.
        return separator, [], 0
    lengths = Counter(len(row) for row, line in zip(rows[::-1], lines[::-1], strict=True) if not _is_filler(line))
    return separator, rows, max(lengths, key=lambda length: (length > 1, lengths[length]), default=0)


def _separator_score(lines: list[str], is_header: HeaderTest, split: _Split) -> tuple[int, ...]:
    """A separator fits if it gives most rows one length. Titles and a short header excuse a few.

    Cells such as ``A;B`` can make a second one fit. Then the regular rows reach furthest up, into the header, with
    the right one. Counting from the bottom keeps a title from passing for that header.
    """
    separator, rows, fields = split
    regular = sum(len(row) == fields for row in rows)
    if not (fields > 1 and regular >= min(2, len(rows) - 1) and 2 * regular >= len(rows) - 4):
        return (False,)
    lengths = [len(row) for row, line in zip(rows[::-1], lines[::-1], strict=True) if not _is_filler(line)]
    run = next((k + (length == fields - 1 > 1) for k, length in enumerate(lengths) if length != fields), len(lengths))
    known = bool(is_header and any(is_header(row) for row in rows if len(row) >= fields - 1))
    return True, separator != " ", run, known, regular, fields


def _headerless_score(lines: list[str], is_header: HeaderTest, split: _Split) -> tuple[int, ...]:
    """A table that may lack a header has no top row to go by. A known header decides, or else the more regular rows."""
    separator, rows, fields = split
    fits = _separator_score(lines, None, split)[0]
    known = bool(fits and is_header and any(map(is_header, rows)))
    return fits, known, fits and separator != " ", sum(len(row) == fields > 1 for row in rows)


def _could_be_first_row(line: str, row: list[str], fields: int, is_header: HeaderTest) -> bool:
    """With no header below it, a row of several cells is data even at the wrong length, unless it is R's header."""
    short_header = len(row) == fields - 1 and (line.startswith('"') or bool(is_header and is_header(row)))
    return not _is_filler(line) and (len(row) == fields or (sum(map(bool, row)) > 1 and not short_header))


def _could_be_header(line: str, row: list[str], below: list[list[str]], fields: int, is_header: HeaderTest) -> bool:
    """A title is short, or padded with empty cells. A header names the last column that holds anything."""
    if not below or line.startswith("#"):
        return False
    if len(row) == fields - 1:
        # R's write.table leaves out the name of the first column. Few names without quotes could be a title.
        plain = line.startswith('"') or len(row) > 3
        return bool(row) and all(row) and (plain or _precedes_data(row, below[0], is_header))
    full = [other for other in below if len(other) == fields]
    last = next((k for k in reversed(range(fields)) if any(other[k] for other in full)), fields)
    return len(row) == fields and sum(map(bool, row)) > last / 2 and any(row[1:] or row)


def _precedes_data(row: list[str], under: list[str], is_header: HeaderTest) -> bool:
    """Under a title comes a header, and under a header come values."""
    if len(under) != len(row) + 1:
        return False
    if is_header:
        return is_header(row) and not is_header(under)
    return column_key(under[0]) not in ID_HEADINGS and are_numbers(under[1:])
