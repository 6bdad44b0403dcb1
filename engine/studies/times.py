"""Finds the time of each sample of a time course."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import column_key, folded, is_missing, listing, quoted
from genesift.kernels.arrays import Floats

_SECONDS = {
    name + ending: seconds
    for names, seconds in {
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "d day": 86_400,
        "w wk week": 604_800,
        "month": 2_629_800,
    }.items()
    for name in names.split()
    for ending in ("", "s")
}
_TIME_WORD = "(?:time(?:point)?s?|tp?)"
_UNIT = f"(?:{'|'.join(_SECONDS)})"
_HEADING = re.compile(rf"{_TIME_WORD}(?:in)?[(\[]?{_UNIT}?[)\]]?|(?=...){_UNIT}")
# S1 is a sample, and not a second.
_CELL = re.compile(
    rf"(?:(?:{_TIME_WORD}|(?!s)({_UNIT}))[ _-]?)?([+-]?(?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d\d?)?)[ _]?({_UNIT})?"
)


def is_time_heading(name: str) -> bool:
    """``time``, ``hour``, ``Time (min)`` and their like."""
    return bool(_HEADING.fullmatch(column_key(name)))


def time_column(sheet: pd.DataFrame, source: str) -> str:
    found = [name for name in sheet.columns if is_time_heading(name)]
    if len(found) > 1:
        raise InputError(f"{source}: the columns {listing(found)} could each hold the times. Rename all but one.")
    if not found:
        raise InputError(
            f"{source} has no column of times. Beside the sample ids, its columns are {listing(sheet.columns, 12)}. "
            "Name the right one 'time'."
        )
    return found[0]


def parse_times(cells: Sequence[str], source: str, fix: str) -> Floats:
    """Numbers, or NaN for a missing time. Where units differ, as in 30min and 2h, all are put in the largest."""
    numbers, units = np.full(len(cells), np.nan), np.zeros(len(cells))
    for k, cell in enumerate(cells):
        if parts := _CELL.fullmatch(folded(cell)):
            numbers[k], units[k] = float(parts[2].replace(",", ".")), _SECONDS.get(parts[3] or parts[1], 0)
        elif not is_missing(cell):
            raise InputError(f"{source}: {quoted(cell)} is not a time, such as 2, 0.5 or 30min. {fix}")
    if len(set(units[units > 0])) < 2:
        return numbers
    if bare := list(compress(cells, (units == 0) & (np.abs(numbers) > 0))):
        raise InputError(f"{source}: the times are in several units, and {listing(bare)} has none. Give it its unit.")
    converted: Floats = numbers * units / units.max()
    return converted
