"""Expression tables: an id in the first column of each row, and numbers in the others."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from genesift.engine.errors import InputError
from genesift.engine.names import MISSING_WORDS, column_key, quoted
from genesift.engine.readers.delimited import ID_HEADINGS, NUMBER, Delimited, are_numbers, clean, open_delimited
from genesift.kernels.arrays import Floats

_WITH_COMMA = r"(?i)^[+-]?\d*,\d+(e[+-]?\d+)?$"
_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_ROW_NUMBER_HEADINGS = ("", "x", "unnamed:0", "index")


def read_expression(path: str | PathLike[str]) -> pd.DataFrame:
    """A CSV or TSV file with genes in rows, plain or gzipped, as samples × features with values as stored.

    Ids are text. Missing values are NaN. Repeated and empty ids are kept: ``read_study`` deals with them.
    """
    table = _past_row_numbers(open_delimited(Path(path)))
    columns = range(table.margin + 1, len(table.header))
    samples = np.array(table.header[columns.start :], dtype=object)
    if _could_be_gene_row(table.header[table.margin :]):
        raise InputError(f"{path} seems to have no header: its first row holds values. Put the sample ids above them.")
    try:
        rows = table.parse(dict.fromkeys(columns, pa.float64()), list(MISSING_WORDS))
        values = np.empty((len(columns), rows.num_rows))
        for k in columns:
            values[k - columns.start] = rows[k].to_numpy()
    except pa.ArrowInvalid:
        rows = table.parse({}, [])
        values = _convert_text(table, rows)
    features = np.array([clean(name) for name in rows[table.margin].to_pylist()], dtype=object)

    # Spreadsheets save empty rows and columns as bare separators.
    empty = np.isnan(values)
    comments = np.array([name.startswith("#") for name in features], dtype=bool)
    keep_samples = (samples != "") | ~empty.all(axis=1)
    keep_features = ((features != "") & ~comments) | ~empty.all(axis=0)
    if not (keep_samples.all() and keep_features.all()):
        values = values[np.ix_(keep_samples, keep_features)]
    if empty.all():
        raise InputError(f"{path} holds no numbers. It needs a row for each gene and a column for each sample.")
    index, names = (pd.Index(samples[keep_samples], name="sample"), pd.Index(features[keep_features], name="gene"))
    return pd.DataFrame(values, index=index, columns=names, copy=False)


def _past_row_numbers(table: Delimited) -> Delimited:
    """pandas and R number the rows unless told not to. The ids are then in the second column."""
    first, second, rows = table.margin, table.margin + 1, table.first_rows
    if len(table.header) <= second + 1 or column_key(table.header[first]) not in _ROW_NUMBER_HEADINGS:
        return table
    numbered = any(all(row[first] == str(k) for k, row in enumerate(rows, start)) for start in (0, 1))
    heading = column_key(table.header[second])
    named = heading in ID_HEADINGS and heading not in ("", "sample")
    text = 2 * sum(not are_numbers([row[second]]) for row in rows) > len(rows)
    # Rows that were filtered or sorted keep their old numbers, and then only a heading can vouch for the ids.
    renumbered = named and text and all(row[first].isdigit() for row in rows)
    return replace(table, margin=second) if renumbered or (numbered and (named or text)) else table


def _could_be_gene_row(header: list[str]) -> bool:
    """Sample ids may be numbers too, but those with decimals need a known heading beside them."""
    decimals = any(set(cell) & set(".,") for cell in header[1:])
    return decimals and are_numbers(header[1:]) and column_key(header[0]) not in ID_HEADINGS


def _convert_text(table: Delimited, rows: Any) -> Floats:
    """The slow way, for padded cells and decimal commas, and to name the cell that is no number."""
    first = table.margin + 1
    if first == len(table.header) or not rows.num_rows:
        return np.empty((len(table.header) - first, rows.num_rows))
    cells = pc.utf8_trim_whitespace(
        pa.chunked_array([chunk for column in rows.columns[first:] for chunk in column.chunks])
    )
    missing = pc.is_in(pc.utf8_lower(cells), pa.array([word.lower() for word in MISSING_WORDS]))
    cells = pc.if_else(missing, pa.scalar(None, pa.string()), cells)

    def place(found: Any) -> str:
        k = pc.index(found, True).as_py()
        column, row = divmod(k, rows.num_rows)
        where = f"row {quoted(rows[table.margin][row].as_py())}, column {quoted(table.header[first + column])}"
        return f"{table.path}: {quoted(cells[k].as_py())} in {where}"

    commas = pc.match_substring_regex(cells, _WITH_COMMA)
    text = pc.invert(pc.or_(commas, pc.match_substring_regex(cells, NUMBER)))
    if pc.any(text).as_py():
        raise InputError(
            f"{place(text)} is not a number. Write a missing value as NA or leave it empty, "
            "and keep text to the first column and the header."
        )
    if pc.any(commas).as_py():
        # Semicolons separate the fields where commas are decimal. Elsewhere, 1,234 alone could be either.
        sure = (
            table.separator == ";"
            or not pc.all(pc.match_substring_regex(cells.filter(commas), _COULD_BE_THOUSANDS)).as_py()
        )
        if not sure or pc.any(pc.match_substring(cells, ".")).as_py():
            raise InputError(
                f"{place(commas)} could have a decimal comma or a thousands separator. "
                "Save the numbers with decimal points and without separators."
            )
        cells = pc.replace_substring(cells, ",", ".")
    values: Floats = pc.cast(cells, pa.float64()).to_numpy().reshape(len(table.header) - first, rows.num_rows)
    return values
