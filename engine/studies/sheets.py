"""Sample sheets that come with the values, in a file or in memory."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from genesift.engine.names import column_key, folded

ID_COLUMNS = ("sample", "sample_id", "sample_name")
SAMPLE_HEADINGS = tuple(map(column_key, ID_COLUMNS))
ROW_NUMBER_HEADINGS = ("", "x", "unnamed:0", "index", "indexlevel0")
"""What pandas and R call the row numbers that they save, as ``column_key`` gives it."""
_PATIENT_HEADING = re.compile(
    r"(characteristics)?(ch\d)?(bcr|study|unique)?(patient|individual|subject|donor|participant)s?"
    r"(ids?|identifier|no|nr|num|number|name|code|barcode)?(ch\d)?"
)
"""Without its punctuation. GEO adds ``ch1``, and TCGA writes ``bcr_patient_barcode``."""


def is_patient_heading(name: str) -> bool:
    return bool(_PATIENT_HEADING.fullmatch(re.sub(r"[\W_]", "", folded(name))))


def as_text(cells: Iterable[Any]) -> list[str]:
    return ["" if pd.isna(cell) is True else str(cell).strip() for cell in cells]


def own_sheet(samples: Sequence[str], columns: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The ids go into the column ``sample``, and a column that had that name gives way."""
    renamed = {f"{name} (2)" if column_key(name) == ID_COLUMNS[0] else name: cells for name, cells in columns.items()}
    return pd.DataFrame({ID_COLUMNS[0]: samples} | renamed, dtype=object)


def without_row_numbers(sheet: pd.DataFrame) -> pd.DataFrame:
    """Beside a column of ids, row numbers must not be matched: they would pair the samples by position."""
    keys = [column_key(name) for name in sheet.columns]
    if set(keys).isdisjoint(SAMPLE_HEADINGS):
        return sheet
    runs = [{str(start + k) for k in range(len(sheet))} for start in (0, 1)]
    numbers = [key in ROW_NUMBER_HEADINGS and set(sheet.iloc[:, k]) in runs for k, key in enumerate(keys)]
    return sheet.iloc[:, [k for k, numbered in enumerate(numbers) if not numbered]]
