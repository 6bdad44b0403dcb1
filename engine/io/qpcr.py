"""Tells a qPCR's Ct values from log expression. Both are logarithms, but a lower Ct means more RNA."""

import re

import numpy as np
import pandas as pd

from genesift.engine.errors import InputError
from genesift.engine.names import counted
from genesift.kernels.arrays import Bools, Floats

LAST_CYCLE = 40
"""Without reference genes, expression is this less the Ct."""
MOST_CYCLES, FEWEST_CYCLES, LOWEST_MEDIAN = 55, 5, 17
"""Log2 counts and array intensities have a median below that. Log2 intensities of proteins do not."""
MOST_ASSAYS = 1000
"""A table with more features is taken for a qPCR's only if it is censored at its high end."""
MOST_REACTIONS = 1 << 21
FAILED = 999
"""What Fluidigm's software writes for a reaction that did not amplify. Roche's writes 0."""
UNDETERMINED = ("undetermined", "undet", "undet.", "no ct", "no cq", "noct", "no amp")
"""What Applied Biosystems' and Agilent's software write for it, in lower case."""
_CT_NAME = re.compile(r"(?<![a-z0-9])((d|dd|delta)?c[tq]s?|c[tq]values?|(rt)?qpcr|qrtpcr)(?![a-z0-9])", re.IGNORECASE)


class MayBeCtError(InputError):
    """Only the user, or the signature of such values, can tell."""

    def __init__(self, source: str, values: Floats) -> None:
        reason = (
            "they are in the usual range of Ct values"
            if in_ct_range(values)
            else "the file's name or contents suggest it"
        )
        super().__init__(
            f"{source} may hold Ct values from qPCR: {reason} (median {np.nanmedian(values):.1f}). A lower Ct means "
            "more RNA, so a wrong guess would reverse every direction. Pass --scale ct for Ct or ΔCt values, or "
            "--scale log for log expression, such as log2 protein intensities or −ΔCt. In a study.toml, give the "
            "cohort scale = 'ct' or 'log'."
        )

    def __reduce__(self) -> tuple[type[InputError], tuple[object, ...]]:
        return InputError, self.args


def in_ct_range(values: Floats) -> bool:
    seen = values[~np.isnan(values) & ~_failed(values, raw=True)]
    if len(seen) < np.count_nonzero(~np.isnan(values)) / 4 or not len(seen):
        return False
    low, middle, high = np.quantile(seen, [0.05, 0.5, 0.99])
    return bool(low >= FEWEST_CYCLES and LOWEST_MEDIAN < middle <= LAST_CYCLE and high <= MOST_CYCLES)


def may_be_ct(values: Floats) -> bool:
    """From samples × genes."""
    return in_ct_range(values) and (values.shape[1] < MOST_ASSAYS or _is_censored_above(values))


def named_for_ct(file_name: str) -> bool:
    return bool(_CT_NAME.search(file_name))


def _is_censored_above(values: Floats) -> bool:
    """What is too rare to detect has a high Ct, but a low intensity."""
    values = np.where(_failed(values, raw=True), np.nan, values)
    gaps = np.isnan(values)
    if np.mean(values == np.nanmax(values)) > 0.01:
        return True
    levels = np.broadcast_to(np.nansum(values, axis=0) / np.maximum((~gaps).sum(axis=0), 1), values.shape)
    gaps &= ~gaps.all(axis=0)
    return bool(gaps.mean() > 0.01 and levels[gaps].mean() > np.nanmean(values) + np.nanstd(values) / 2)


def _failed(values: Floats, raw: bool) -> Bools:
    """A ΔCt may well be 0."""
    failed: Bools = (values == FAILED) | (raw & (values == 0))
    return failed


def undetermined_note(count: int) -> list[str]:
    return [f"read Undetermined as missing, in {counted(count, 'cell')}"] if count else []


def without_undetermined(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    text = table.select_dtypes(exclude="number")
    words = [cell for cell in set(text.to_numpy().ravel().astype(str)) if cell.strip().lower() in UNDETERMINED]
    if not words:
        return table, []
    found = table.isin(words)
    return table.mask(found), undetermined_note(int(found.to_numpy().sum()))


def tidy_ct(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """With failed reactions as missing, and with the mean of technical replicates. Also clauses that say so."""
    values, notes = table.to_numpy(np.float64), []
    if (failed := _failed(values, in_ct_range(values))).any():
        codes = " or ".join(f"{code:g}" for code in np.unique(values[failed]))
        notes.append(f"read a Ct of {codes} as a failed reaction, and so as missing ({failed.sum():,} in all)")
        table = table.mask(failed)
    if table.columns.has_duplicates:
        notes.append("took the mean Ct of the rows that have the same id")
        table = table.T.groupby(level=0, sort=False).mean().T
    return table, notes
