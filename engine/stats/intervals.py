"""What a bootstrap of held-out patients does not see: the training set, and the differences between cohorts.

docs/validation.md gives the reasons, and ``python -m bench intervals`` measures the coverage.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.engine.data.splits import MIN_COHORTS
from genesift.engine.records import Estimate
from genesift.kernels.arrays import Floats

TAIL, Z = 0.025, 1.96
TRAINING_VARIANCE = 2.0
"""Folds share their training samples, so a cross-validated metric has about this many times the usual variance."""
_TRAINING_PART = 0.5
"""Of the usual variance: what the training set adds to that between cohorts, whose folds it moves together."""
_SUREST = 1e-6


class Heterogeneity(NamedTuple):
    prediction_interval: tuple[float, float]
    """Holds the metric of one new cohort, of about the size of these, 95% of the time."""
    i_squared: float
    """The share of the variance between the cohorts that the sampling of patients does not explain."""


def margin(within: float, cohorts: Floats) -> float:
    """The half-width for a cross-validated mean, from that for fixed models and each cohort's value.

    Two cohorts get the normal quantile: Student's t with one degree of freedom would span nearly all values.
    """
    count, between = len(cohorts), 0.0
    if count > 1:
        quantile = special.stdtrit(count - 1, 1 - TAIL) if count >= MIN_COHORTS else Z
        between = quantile**2 * cohorts.var(ddof=1) / count
    return math.sqrt(max(TRAINING_VARIANCE * within**2, between + _TRAINING_PART * within**2))


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a share of so many."""
    pull = Z * Z / count
    centre, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull * pull / 4)
    return max((centre - reach) / (1 + pull), 0.0), min((centre + reach) / (1 + pull), 1.0)


def finite_logit(shares: Floats | float) -> Floats:
    return np.asarray(special.logit(np.clip(shares, _SUREST, 1 - _SUREST)))


def learning_gain(accuracy: float, folds: int) -> float:
    """What the final fit may gain, as a logit, if that grows in proportion to the training samples."""
    return max(float(finite_logit(accuracy)), 0.0) / (max(folds, MIN_COHORTS) - 1)


def widened_share(value: float, replicates: Floats, left_out: Floats, gain: float) -> Estimate:
    """Stretches the percentile interval on the logit scale. ``left_out`` has the share without each cohort in turn."""
    if math.isnan(value):
        return Estimate()
    logits = finite_logit(replicates)
    low, middle, high = np.quantile(logits, [TAIL, 0.5, 1 - TAIL])
    # Up to a constant, these are the jackknife's pseudo-values.
    stretch = margin((high - low) / 2, (len(left_out) - 1) * finite_logit(left_out)) / max((high - low) / 2, _SUREST)
    least, most = special.expit([middle - stretch * (middle - low), middle + stretch * (high - middle) + gain]).tolist()
    return Estimate(value, min(least, value), max(most, value))


def heterogeneity(cohorts: Sequence[Estimate], mean: Estimate, worst: float = 0.0) -> Heterogeneity | None:
    """On the arcsine scale, where a share's variance hardly depends on it and 1 is finite. None for too few cohorts.

    The metric runs from ``worst`` to 1.
    """
    if (count := len(cohorts)) < MIN_COHORTS:
        return None
    values, lows, highs = np.arcsin(np.sqrt(((np.array(cohorts) - worst) / (1 - worst)).clip(0, 1))).T
    variances = np.maximum((highs - lows) / (2 * Z), _SUREST) ** 2
    q = float(np.sum((values - np.average(values, weights=1 / variances)) ** 2 / variances))
    reach = special.stdtrit(count - 1, 1 - TAIL) * np.sqrt(max(values.var(ddof=1), variances.mean()) * (1 + 1 / count))
    ends = np.sin(np.clip(values.mean() + np.array([-reach, reach]), 0, np.pi / 2)) ** 2
    low, high = (worst + (1 - worst) * ends).tolist()
    return Heterogeneity((min(low, mean.low), max(high, mean.high)), 1 - (count - 1) / q if q > count - 1 else 0.0)
