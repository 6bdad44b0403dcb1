"""Tells the layout of a table that has no fixed format, and takes a matrix's extra header rows off it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile

from genesift.engine.data.sheets import is_patient_heading, own_sheet
from genesift.engine.io.formats.delimited import ID_HEADINGS, Delimited
from genesift.engine.io.formats.expression_table import ExpressionTable
from genesift.engine.io.formats.long_table import read_long
from genesift.engine.io.formats.matrix import LABEL_HEADINGS, PHENOTYPE_WORDS, is_number, read_matrix, skip_row_numbers
from genesift.engine.io.formats.measures import split_unit
from genesift.engine.io.formats.nanostring import read_code_set
from genesift.engine.io.formats.olink import read_npx
from genesift.engine.names import column_key, is_missing, listing

_NO_VALUE_SIGNS = "<>#-–.?*"
"""A gene's row of ``<LOD`` or ``#DIV/0!`` is no header."""


def read_table(table: Delimited, kind: str, tpm: bool = False, outcome: Collection[str] = ()) -> ExpressionTable:
    """Text, workbooks and R's data frames have the same layouts. With ``tpm``, TPM is preferred to counts."""
    table = skip_row_numbers(table)
    return (
        read_code_set(table) or read_npx(table) or read_long(table, kind, tpm) or _read_wide(table, kind, tpm, outcome)
    )


def _read_wide(table: Delimited, kind: str, tpm: bool, outcome: Collection[str]) -> ExpressionTable:
    """A matrix. The rows that describe its columns, under the header or last of all, become its sheet."""
    lower = table.first_rows[len(table.first_rows) // 2 :]
    columns = [k for k in range(table.margin + 1, len(table.header)) if any(is_number(row[k]) for row in lower)]
    rows = list(takewhile(lambda row: _is_header_row(row[table.margin], [row[k] for k in columns]), table.first_rows))
    if not columns or len(rows) == len(table.first_rows):
        return read_matrix(table, kind, tpm, outcome)
    table = table.without_top(len(rows))
    shorter, last = table.split_last()
    if last and column_key(last[table.margin]) in LABEL_HEADINGS and _are_categories([last[k] for k in columns]):
        table, rows = shorter, [*rows, last]
    if not rows:
        return read_matrix(table, kind, tpm, outcome)
    header, rows = _with_distinct_ids(table.header, rows, columns, table.margin)
    matrix = read_matrix(replace(table, header=header), kind, tpm)
    return _with_rows(matrix, {header[k]: k for k in columns}, rows, table.margin)


def _is_header_row(name: str, cells: list[str]) -> bool:
    """A row of numbers needs a name such as ``class`` or ``age``. One word alone could be a gene's faulty value."""
    key, filled = column_key(name), [cell for cell in cells if not is_missing(cell)]
    if key in PHENOTYPE_WORDS or is_patient_heading(name):
        return True
    words = [cell for cell in filled if not is_number(cell) and not (name and cell[0] in _NO_VALUE_SIGNS)]
    return words == filled and (len(words) > 1 or key in ID_HEADINGS or name.startswith("#"))


def _are_categories(cells: list[str]) -> bool:
    return 2 <= len({*cells} - {""}) <= len(cells) / 2


def _with_distinct_ids(
    header: list[str], rows: list[list[str]], columns: list[int], margin: int
) -> tuple[list[str], list[list[str]]]:
    """The header and the other rows. Classes may stand above the ids, and units under each id that is repeated."""

    def is_distinct(row: Sequence[str]) -> bool:
        return len({row[k] for k in columns} - {""}) == len(columns)

    if not is_distinct(header):
        for row in rows:
            others = [other for other in rows if other is not row]
            if all(not split_unit(row[k])[0] and row[k] for k in columns):
                return [f"{name} {row[k]}" if k > margin else name for k, name in enumerate(header)], others
            if is_distinct(row):
                return [cell or name for cell, name in zip(row, header, strict=True)], [header, *others]
    return header, rows


def _with_rows(matrix: ExpressionTable, columns: dict[str, int], rows: list[list[str]], margin: int) -> ExpressionTable:
    """Only categories show that the columns are samples, so without any the rows are left out."""
    samples, fields = list(matrix.values.index), dict[str, list[str]]()
    if matrix.sheet is None and all(name in columns for name in samples):
        for row in rows:
            cells, name = [row[columns[sample]] for sample in samples], row[margin].lstrip("#")
            if column_key(name) in ID_HEADINGS and _are_categories(cells):
                name = "label"
            if column_key(name) not in ID_HEADINGS:
                fields[name if name not in fields else f"{name} ({len(fields) + 1})"] = cells
    named = any(column_key(name) in LABEL_HEADINGS for name in fields)
    if named or any(map(_are_categories, fields.values())):
        note = f"read the rows {listing(fields, 12)} as sample annotation, not as expression values"
        return matrix._replace(sheet=own_sheet(samples, fields), notes=[*matrix.notes, note])
    notes = [f"left out the header rows {listing(row[margin] for row in rows)}"] if rows else []
    return matrix._replace(notes=[*matrix.notes, *notes])
