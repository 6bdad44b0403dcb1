"""Compares methods over several tasks: mean differences and mean ranks, with missing cells and related tasks.

``related`` is tasks × tasks: the correlation between their errors, which is 1 on the diagonal.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from genesift.engine.records import Estimate
from genesift.engine.stats.intervals import TAIL
from genesift.kernels.arrays import Bools, Floats

DECIMALS = 12
"""Values that agree this far are tied."""
LEAST_TASKS = 1.5
"""With fewer independent tasks than this, their spread says nothing of the error."""


class MeanTest(NamedTuple):
    mean: Estimate
    p: float
    """Two-sided, for a mean of 0."""


def effective_tasks(related: Floats, among: Bools) -> float:
    """The number of independent tasks whose mean would be as precise as that of these."""
    return float(among.sum() ** 2 / related[np.ix_(among, among)].sum()) if among.any() else 0.0


def mean_test(values: Floats, related: Floats) -> MeanTest:
    """Student's t over the tasks that have a value, on their effective number."""
    if not (known := ~np.isnan(values)).any():
        return MeanTest(Estimate(), np.nan)
    mean, count = float(values[known].mean()), effective_tasks(related, known)
    if count < LEAST_TASKS:
        return MeanTest(Estimate(mean), np.nan)
    # The mean's variance is σ²/count, and the values' variance about that mean is σ² less that.
    error = float(np.sqrt(values[known].var() / (count - 1)))
    reach = float(special.stdtrit(count - 1, 1 - TAIL)) * error
    t = round(abs(mean), DECIMALS) / max(error, 10.0**-DECIMALS)
    return MeanTest(Estimate(mean, mean - reach, mean + reach), float(2 * special.stdtr(count - 1, -t)))


def mean_ranks(metrics: Floats) -> Floats:
    """For each row of methods × tasks, where the highest value ranks first and NaN is a missing cell.

    A mean rank is 1 plus the sum, over the other methods, of the share of the tasks that the other wins. Each share is
    taken over the tasks that both have, so no method gains from tasks that its rivals lack. With none, it is a half.
    """
    metrics = metrics.round(DECIMALS)
    known, ranks = ~np.isnan(metrics), np.full(len(metrics), 0.5)
    patterns, members = np.unique(known, axis=0, return_inverse=True)
    for k, pattern in enumerate(patterns):
        rivals, losses = np.sort(metrics[members.ravel() == k], axis=0), np.zeros(len(metrics))
        for task in np.flatnonzero(pattern):
            below, up_to = (np.searchsorted(rivals[:, task], metrics[:, task], side) for side in ("left", "right"))
            losses += known[:, task] * (len(rivals) - (below + up_to) / 2)
        shared = (known & pattern).sum(axis=1)
        ranks += np.where(shared, losses / np.maximum(shared, 1), len(rivals) / 2)
    return ranks


def critical_difference(methods: int, tasks: float) -> float:
    """Nemenyi's: among methods that are all alike, two mean ranks lie further apart at most 5% of the time."""
    from scipy.stats import studentized_range

    quantile = studentized_range.ppf(1 - 2 * TAIL, methods, np.inf)
    return float(quantile * np.sqrt(methods * (methods + 1) / (12 * tasks)))


def cliques(ranks: Floats, distance: float) -> list[tuple[int, int]]:
    """The first and last index of each longest run of these sorted ranks that spans at most ``distance``."""
    ends = np.searchsorted(ranks, ranks + distance, "right") - 1
    return [(k, int(end)) for k, end in enumerate(ends) if end > k and (k == 0 or end > ends[k - 1])]
