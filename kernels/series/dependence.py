"""Tests of dependence for a batch of pairs of series: Pearson's correlation, and Granger's F-test."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from genesift.kernels.arrays import DeviceArray, Floats
from genesift.kernels.devices.base import Device
from genesift.kernels.series.batches import as_lag, as_pairs, as_series, device_for, in_batches
from genesift.kernels.series.regression import Regression, past


class Correlations(NamedTuple):
    r: Floats
    p: Floats
    """Two-sided."""


def pearson(series: ArrayLike, pairs: ArrayLike, *, device: str | Device = "auto") -> Correlations:
    """The correlation of each pair of columns of time × genes. With a constant series, r is 0 and p is 1."""
    values = as_series(series, 3, "a test of correlation")
    tasks, degrees = as_pairs(pairs, values.shape[1]), len(values) - 2
    device = device_for(values, len(tasks), 0, device)

    def test(first: DeviceArray, second: DeviceArray) -> tuple[DeviceArray]:
        return (Regression(second, device.xp, constant=True).t_of(first),)

    (t,) = in_batches(test, values, tasks, 1, device)
    # r = t / √(t² + n − 2), in a form that an infinite t survives.
    return Correlations(np.sin(np.arctan(t / np.sqrt(degrees))), 2 * special.stdtr(degrees, -np.abs(t)))


def granger_points(lag: int) -> int:
    """The fewest time points that leave the regression a degree of freedom."""
    return 3 * lag + 2


def granger(series: ArrayLike, pairs: ArrayLike, *, lag: int = 1, device: str | Device = "auto") -> Floats:
    """For each (cause, effect) row, the F-test's p-value that the cause's past adds nothing to the effect's own.

    p is 1 where the cause cannot add anything: it is constant or collinear with the effect, or the effect's own
    past fits perfectly. p is 0 where the fit becomes perfect with the cause.

    Args:
        series: Time × genes, finite and evenly spaced, with at least ``3 * lag + 2`` time points.
        pairs: A row of two column numbers for each test: the cause, then the effect.
        lag: How many past time points of each series enter the regression, beside a constant.
        device: ``"auto"``, ``"cpu"`` or ``"cuda"``.
    """
    lag = as_lag(lag, 1)
    values = as_series(series, granger_points(lag), f"a Granger test at lag {lag}")
    tasks = as_pairs(pairs, values.shape[1])
    device = device_for(values, len(tasks), lag, device)

    def test(cause: DeviceArray, effect: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        fit = Regression(effect[lag:, :], device.xp, constant=True)
        fit.add_all(past(effect, lag))
        gain = fit.add_all(past(cause, lag))
        return fit.signal_to_noise(gain) / lag, fit.degrees

    f, degrees = in_batches(test, values, tasks, 2 * lag, device)
    return np.asarray(special.fdtrc(lag, degrees, f), np.float64)
