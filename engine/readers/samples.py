"""Sample sheets: a row for each sample, and a column for each thing known about it."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from genesift.engine.names import column_key
from genesift.engine.readers.delimited import Delimited, locate_table, read_bytes
from genesift.engine.readers.parquet import PARQUET, parquet_sheet
from genesift.engine.readers.series_matrix import SERIES_START, series_sheet
from genesift.engine.readers.soft import SOFT_START, soft_sheet
from genesift.engine.readers.workbook import WORKBOOK, workbook_table
from genesift.engine.studies.file_names import ending


def read_sheet(path: Path, expected_columns: Iterable[str]) -> pd.DataFrame:
    """Every cell as text, without empty rows. The header is the row that names an expected column."""
    keys = {column_key(name) for name in expected_columns}

    def is_header(row: list[str]) -> bool:
        return any(column_key(cell) in keys for cell in row)

    if ending(path) == PARQUET:
        return parquet_sheet(path)
    if ending(path) == WORKBOOK:
        return _as_sheet(workbook_table(path, "samples", is_header))
    content = read_bytes(path)
    if SERIES_START.match(content):
        return series_sheet(path, content)
    if SOFT_START.match(content):
        return soft_sheet(path, content)
    return _as_sheet(locate_table(path, content, is_header))


def _as_sheet(table: Delimited) -> pd.DataFrame:
    columns = table.texts(range(len(table.header)))
    rows = [row for row in zip(*columns, strict=True) if any(row[1:]) or row[0][:1] not in ("", "#")]
    sheet = pd.DataFrame(rows, columns=table.header, dtype=object)
    return sheet.loc[:, [bool(name) or any(column) for name, column in zip(table.header, columns, strict=True)]]
