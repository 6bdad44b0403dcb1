"""Tables and records as the text of their files."""

import json
from typing import Any

import pandas as pd

from genesift.engine.spreadsheets import guarded


def as_csv(table: pd.DataFrame) -> str:
    safe = table.rename(columns=_guarded)
    for name in safe.columns[[not pd.api.types.is_numeric_dtype(kind) for kind in safe.dtypes]]:
        safe[name] = safe[name].map(_guarded, na_action="ignore")
    return safe.to_csv(index=False, float_format="%.12g", lineterminator="\n")


def _guarded(cell: Any) -> Any:
    return guarded(cell) if isinstance(cell, str) else cell


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False) + "\n"
