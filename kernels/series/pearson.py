"""Pearson's correlation and its test, for a batch of pairs of series."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from genesift.kernels.arrays import DeviceArray, Floats
from genesift.kernels.devices.base import Device
from genesift.kernels.devices.selection import select_device
from genesift.kernels.series.batches import as_pairs, as_series, in_batches
from genesift.kernels.series.regression import Regression


class Correlations(NamedTuple):
    r: Floats
    p: Floats
    """Two-sided."""


def pearson(series: ArrayLike, pairs: ArrayLike, *, device: str | Device = "auto") -> Correlations:
    """The correlation of each pair of columns of time × genes. With a constant series, r is 0 and p is 1."""
    values = as_series(series, 3, "a test of correlation")
    tasks, place, degrees = as_pairs(pairs, values.shape[1]), select_device(device), len(values) - 2

    def test(first: DeviceArray, second: DeviceArray) -> tuple[DeviceArray]:
        return (Regression(second, place.xp, constant=True).t_of(first),)

    (t,) = in_batches(test, values, tasks, 1, place)
    # r = t / √(t² + n − 2), in a form that an infinite t survives.
    return Correlations(np.sin(np.arctan(t / np.sqrt(degrees))), 2 * special.stdtr(degrees, -np.abs(t)))
