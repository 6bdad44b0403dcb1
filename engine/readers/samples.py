"""Sample sheets: a row for each sample, and a column for each thing known about it."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from genesift.engine.names import column_key
from genesift.engine.readers.delimited import clean, open_delimited


def read_sheet(path: Path, expected_columns: Iterable[str]) -> pd.DataFrame:
    """Every cell as text, without empty rows. The header is the row that names an expected column."""
    keys = {column_key(name) for name in expected_columns}
    table = open_delimited(path, lambda row: any(column_key(cell) in keys for cell in row))
    columns = [[clean(cell) for cell in column.to_pylist()] for column in table.parse({}, []).columns]
    rows = [row for row in zip(*columns, strict=True) if any(row[1:]) or row[0][:1] not in ("", "#")]
    sheet = pd.DataFrame(rows, columns=table.header, dtype=object)
    return sheet.loc[:, [bool(name) or any(column) for name, column in zip(table.header, columns, strict=True)]]
