"""Tells the format of an expression file, a sample sheet or a platform, and hands it to that format's reader."""

from collections.abc import Callable, Collection, Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from genesift.engine.io.files import Content, extension
from genesift.engine.io.formats.counts import HEAD_BYTES, counter_layout, read_counts
from genesift.engine.io.formats.delimited import Delimited, locate_table, read_bytes
from genesift.engine.io.formats.expression_table import ExpressionTable
from genesift.engine.io.formats.gct import GCT_START, read_gct
from genesift.engine.io.formats.h5ad import read_h5ad
from genesift.engine.io.formats.layouts import read_table
from genesift.engine.io.formats.matrix import with_decimal_points
from genesift.engine.io.formats.nanostring import RCC_START, read_rcc
from genesift.engine.io.formats.parquet import PARQUET, parquet_sheet, read_parquet
from genesift.engine.io.formats.platform_table import is_platform_header, table_platform
from genesift.engine.io.formats.quantifiers import quantifier_of, read_quantifier
from genesift.engine.io.formats.r_data import R_EXTENSIONS, r_sheet, read_r
from genesift.engine.io.formats.soft import (
    SERIES_START,
    SOFT_START,
    geo_sheet,
    read_series_matrix,
    read_soft,
    soft_platform,
)
from genesift.engine.io.formats.unsupported import check_supported
from genesift.engine.io.formats.workbook import WORKBOOKS, is_workbook, workbook_table
from genesift.engine.io.probes import Platform
from genesift.engine.names import column_key

BINARY_READERS: dict[str, Callable[[Path], ExpressionTable]] = {
    ".parquet": read_parquet,
    ".h5ad": read_h5ad,
    **dict.fromkeys(R_EXTENSIONS, read_r),
}
"""By the file name's ending, before any such as ``.gz``. Workbooks are told by their content."""
TEXT_READERS: dict[Callable[[Content], object], Callable[[Path, Content], ExpressionTable]] = {
    SERIES_START.match: read_series_matrix,
    SOFT_START.match: read_soft,
    GCT_START.match: read_gct,
    RCC_START.match: read_rcc,
    counter_layout: read_counts,
}
"""By a test of the first bytes. What passes none is a plain table."""
TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", ".tab", ".gct", ".soft", *WORKBOOKS, *BINARY_READERS)
"""Of the tables in a cohort's folder."""


def read_expression(path: str | PathLike[str]) -> pd.DataFrame:
    """An expression file of any known format as samples × features, with values as stored.

    A plain table's columns are taken for the samples, but for those that annotate the genes. Ids are text, and
    missing values are NaN. Repeated and empty ids are kept: ``read_study`` deals with them.
    """
    return read_expression_table(Path(path)).values


def read_expression_table(path: Path, tpm: bool = False, outcome: Collection[str] = ()) -> ExpressionTable:
    """With ``tpm``, a file that has both counts and TPM gives its TPM.

    ``outcome`` names columns of numbers that are no genes, in a table that is its own sample sheet.
    """
    if binary := BINARY_READERS.get(extension(path)):
        return binary(path)
    check_supported(path)
    if is_workbook(path):
        return read_table(workbook_table(path, "expression"), "Excel workbook", tpm, outcome)
    content = read_bytes(path)
    head = bytes(content[:HEAD_BYTES])
    if tool := quantifier_of(path, head):
        return read_quantifier(path, tool, tpm)
    for fits, read in TEXT_READERS.items():
        if fits(head):
            return read(path, content)
    return read_table(locate_table(path, content), "text table", tpm, outcome)


def read_sheet(path: Path, expected_columns: Iterable[str]) -> pd.DataFrame:
    """Every cell as text, without empty rows. The header is the row that names an expected column."""
    keys = {column_key(name) for name in expected_columns}

    def is_header(row: list[str]) -> bool:
        return any(column_key(cell) in keys for cell in row)

    if extension(path) in R_EXTENSIONS:
        return r_sheet(path)
    if extension(path) == PARQUET:
        return parquet_sheet(path)
    check_supported(path)
    if is_workbook(path):
        return _as_sheet(workbook_table(path, "samples", is_header))
    content = read_bytes(path)
    if SERIES_START.match(content) or SOFT_START.match(content):
        return geo_sheet(path, content)
    return _as_sheet(locate_table(path, content, is_header))


def _as_sheet(table: Delimited) -> pd.DataFrame:
    columns = [with_decimal_points(cells, table.separator) for cells in table.texts(range(len(table.header)))]
    rows = [row for row in zip(*columns, strict=True) if any(row[1:]) or row[0][:1] not in ("", "#")]
    sheet = pd.DataFrame(rows, columns=table.header, dtype=object)
    return sheet.loc[:, [bool(name) or any(column) for name, column in zip(table.header, columns, strict=True)]]


def read_platform(path: Path) -> Platform:
    check_supported(path)
    if is_workbook(path):
        return table_platform(workbook_table(path, "platform", is_platform_header, header_optional=True))
    content = read_bytes(path)
    if SOFT_START.match(content):
        return soft_platform(path, content)
    return table_platform(locate_table(path, content, is_platform_header, header_optional=True))
