"""Sample sheets that come with the values, in a file or in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from genesift.engine.names import column_key

ID_COLUMNS = ("sample", "sample_id", "sample_name")


def as_text(cells: Iterable[Any]) -> list[str]:
    return ["" if pd.isna(cell) is True else str(cell).strip() for cell in cells]


def own_sheet(samples: Sequence[str], columns: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The ids go into the column ``sample``, and a column that had that name gives way."""
    renamed = {f"{name} (2)" if column_key(name) == ID_COLUMNS[0] else name: cells for name, cells in columns.items()}
    return pd.DataFrame({ID_COLUMNS[0]: samples} | renamed, dtype=object)
