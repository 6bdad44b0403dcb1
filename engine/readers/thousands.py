"""Tells counts with thousands separators, as Excel shows them, from values with three decimals."""

import re
from collections.abc import Sequence

import numpy as np

from genesift.engine.errors import InputError
from genesift.engine.names import is_missing, quoted
from genesift.engine.readers.delimited import Delimited
from genesift.engine.studies.value_scale import LARGEST_LOG, MANY_HIGH
from genesift.kernels.arrays import Floats

_SMALL_OR_GROUPED = re.compile(r"[+-]?(\d{1,3}|[1-9]\d{0,2}[.,]\d{3})")


def check_thousands(table: Delimited, columns: Sequence[int], values: Floats) -> None:
    """Refuse a table in which 1.234 may as well be 1234. ``values`` has its separators read as decimal ones."""
    if table.separator == "," or not (table.first_rows and values.size):
        return
    if not all(_fits(row[k]) for row in table.first_rows for k in columns):
        return
    if not LARGEST_LOG < np.fmax.reduce(values, axis=None) < 1000 or not any((v > np.floor(v)).any() for v in values):
        return
    cells = {cell for column in table.parse({}, [], columns).columns for cell in column.unique().to_pylist()}
    cells = {cell.strip() for cell in cells}
    if not all(map(_fits, cells)):
        return
    # A fixed number of decimals leaves no bare whole number, and a free one leaves some cells with fewer than three.
    bare = any(cell.isdigit() and int(cell) > LARGEST_LOG for cell in cells)
    if bare or (table.separator == ";" and np.mean(values > LARGEST_LOG) > MANY_HIGH):
        example = min(cell for cell in cells if set(cell) & set(".,"))
        raise InputError(
            f"{table.path}: numbers such as {quoted(example)} could have decimals or a thousands separator. "
            "Save them without thousands separators, or with four decimals if these are decimals."
        )


def _fits(cell: str) -> bool:
    return bool(_SMALL_OR_GROUPED.fullmatch(cell)) or is_missing(cell)
