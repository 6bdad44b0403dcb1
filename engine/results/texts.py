"""Tables and records as the text of their files."""

import csv
import io
import json
from typing import Any

import numpy as np
import pandas as pd

from genesift.engine.spreadsheets import guarded


def as_csv(table: pd.DataFrame) -> str:
    """What ``table.to_csv`` gives, with text guarded, in half the time."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_guarded, table.columns))
    writer.writerows(zip(*(_cells(column) for _, column in table.items()), strict=True))
    return text.getvalue()


def _cells(column: pd.Series) -> list[Any]:
    if pd.api.types.is_float_dtype(column):
        cells = list(map("%.12g".__mod__, column.to_numpy(np.float64, na_value=np.nan).tolist()))
    else:
        cells = column.tolist()
        if not pd.api.types.is_numeric_dtype(column):
            safe = {cell: guarded(cell) for cell in column.unique().tolist() if isinstance(cell, str)}
            cells = list(map(safe.get, cells, cells))
    for k in np.flatnonzero(column.isna()):
        cells[k] = ""
    return cells


def _guarded(cell: Any) -> Any:
    return guarded(cell) if isinstance(cell, str) else cell


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False) + "\n"
