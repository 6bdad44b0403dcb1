"""Granger's F-test for a batch of pairs of series."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from genesift.kernels.arrays import DeviceArray, Floats
from genesift.kernels.devices.base import Device
from genesift.kernels.devices.selection import select_device
from genesift.kernels.series.batches import as_lag, as_pairs, as_series, in_batches
from genesift.kernels.series.regression import Regression, past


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
    tasks, place = as_pairs(pairs, values.shape[1]), select_device(device)

    def test(cause: DeviceArray, effect: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        fit = Regression(effect[lag:, :], place.xp, constant=True)
        fit.add_all(past(effect, lag))
        gain = fit.add_all(past(cause, lag))
        return fit.signal_to_noise(gain) / lag, fit.degrees

    f, degrees = in_batches(test, values, tasks, 2 * lag, place)
    return np.asarray(special.fdtrc(lag, degrees, f), np.float64)
