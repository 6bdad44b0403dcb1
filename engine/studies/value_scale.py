"""Decides whether values are counts, linear or logged, and puts them on a log2 scale, each sample on its own."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from genesift.engine.studies.gene_ids import ARRAY_PROBES, id_kind
from genesift.kernels.arrays import Floats

COUNTS, LINEAR, LOG = "counts", "linear", "log"
SCALES = (COUNTS, LINEAR, LOG)

LARGEST_LOG = 40
"""No instrument has a range of 2⁴⁰."""
MANY_HIGH, FEW_HIGH = 0.05, 0.001
"""Shares of the values above ``LARGEST_LOG``. Many make a table linear, and so do a few at the end of a long tail."""
FEW_ROWS = 3
"""A stray row of ages, or a code such as 999 for missing values, must not get a table logged twice."""
FEW_READS, MANY_GENES, MANY_VALUES = 10, 100, 1000
"""Among many genes, some have few reads. Whole numbers that are never so small are intensities with a floor."""
JUDGED_VALUES, JUDGED_IDS = 1 << 22, 500


class ValueScale(NamedTuple):
    """How a cohort's values were stored."""

    kind: str = LOG
    looks: str = LOG
    """What the values and their format suggest."""
    stated: bool = False
    """Whether the user gave the kind."""


def implied_scale(by_format: str | None, axes: Iterable[pd.Index]) -> str | None:
    """What a table's format suggests, or else the ids on either of its axes: an array counts no reads."""
    kinds = (id_kind(list(map(str, ids[:: max(len(ids) // JUDGED_IDS, 1)]))) for ids in axes)
    return by_format or (LINEAR if any(kind in ARRAY_PROBES for kind in kinds) else None)


def guess_scale(values: Floats, implied: str | None = None) -> str:
    """From samples × genes. ``implied`` is what the file's format suggests, though its values may have been logged."""
    values = values[:: max(values.size // JUDGED_VALUES, 1)]
    seen = values[~np.isnan(values)]
    positive = seen[seen > 0]
    if implied == COUNTS and (seen >= 0).all() and (positive % 1 == 0).all():
        return COUNTS
    if not _is_unlogged(values, seen):
        return LOG
    floored = values.shape[1] >= MANY_GENES and len(seen) >= MANY_VALUES and seen.min() >= FEW_READS
    if implied == LINEAR or (floored and implied != COUNTS):
        return LINEAR
    # Estimated counts have some fractions, and large intensities may be rounded to whole numbers.
    small = positive[positive < 100] if (positive < 100).any() else positive
    whole = implied == COUNTS or (small % 1 == 0).mean() > 1 / 2
    return COUNTS if whole and (seen >= 0).all() else LINEAR


def _is_unlogged(values: Floats, seen: Floats) -> bool:
    high, least = seen[seen > LARGEST_LOG], min(FEW_ROWS, values.shape[1])
    if (values > LARGEST_LOG).any(axis=0).sum() < least or len(np.unique(high)) < least:
        return False
    below = np.count_nonzero((seen > LARGEST_LOG / 2) & (seen <= LARGEST_LOG))
    tail = below > len(high) / 3 and high.max() > 2 * LARGEST_LOG
    return len(high) > (FEW_HIGH if tail else MANY_HIGH) * len(seen)


def take_logs(values: Floats, kind: str, totals: Floats) -> None:
    """In place, on samples × genes. Intensities below the background are as low as can be, and not missing."""
    if kind == COUNTS:
        values *= 1e6 / totals[:, None]
    if kind != LOG:
        np.maximum(values, 0, out=values)
        values += 1
        np.log2(values, out=values)


def undo_logs(values: Floats, kind: str, totals: Floats) -> Floats:
    """A copy of the values as they were stored, but for negative intensities."""
    if kind == LOG:
        return values.copy()
    linear: Floats = np.exp2(values) - 1
    return linear * (totals[:, None] / 1e6) if kind == COUNTS else linear
