"""RMA's steps, as their definitions read."""

import numpy as np
from scipy import stats


def expected_signal(intensities, mean, sd, signal_mean):
    a = intensities - mean - sd**2 / signal_mean
    return a + sd * np.exp(stats.norm.logpdf(a / sd) - stats.norm.logcdf(a / sd))


def quantile_normalised(arrays):
    target = np.sort(arrays).mean(axis=0)
    return np.interp(stats.rankdata(arrays, axis=1), np.arange(1, len(target) + 1), target)


def median_polish(table):
    """The overall effect plus each array's, for one table of probes × arrays."""
    residuals, overall, before = table.copy(), 0.0, 0.0
    effects = [np.zeros(size) for size in table.shape]
    for _ in range(10):
        for axis in (0, 1):
            medians = np.median(residuals, axis=1 - axis, keepdims=True)
            residuals -= medians
            effects[axis] += medians.ravel()
            centre = np.median(effects[1 - axis])
            effects[1 - axis] -= centre
            overall += centre
        after = np.abs(residuals).sum()
        if after == 0 or abs(1 - before / after) < 0.01:
            break
        before = after
    return overall + effects[1]
