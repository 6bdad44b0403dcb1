"""Verdicts on many differences at once, which hold the family-wise error rate at 5% by Holm's method."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from genesift.engine.records import Estimate
from genesift.engine.stats.bootstrap import NOISE
from genesift.engine.stats.intervals import TAIL, Z
from genesift.kernels.arrays import Floats

BETTER, WORSE, WITHIN_NOISE = "better", "worse", "within noise"
FAMILY_ERROR = 2 * TAIL


def interval_p(difference: Estimate) -> float:
    """The two-sided p-value of a normal estimate that has this 95% interval."""
    value, low, high = difference
    reach = max(value - low, high - value)
    return float(2 * special.ndtr(-Z * abs(value) / reach)) if reach else float(value == 0)


def holm(p: ArrayLike) -> Floats:
    """Holm's adjusted p-values. NaN stands for a test that was not made, which does not count."""
    p = np.asarray(p, np.float64)
    count = np.count_nonzero(~np.isnan(p))
    order, adjusted = np.argsort(p, kind="stable")[:count], np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(count, 0, -1)), 1.0)
    return adjusted


def verdicts(differences: ArrayLike, adjusted_p: ArrayLike, least: float = NOISE) -> list[str]:
    """A difference of at most ``least`` is within noise, however sure it is. One without a p-value has no verdict."""
    differences, adjusted_p = np.asarray(differences, np.float64), np.asarray(adjusted_p, np.float64)
    clear = (adjusted_p < FAMILY_ERROR) & (np.abs(differences) > least)
    cases = [np.isnan(adjusted_p), clear & (differences > 0), clear]
    return list(map(str, np.select(cases, ["", BETTER, WORSE], WITHIN_NOISE)))
