"""Checks time series and their pairs, and takes them through a test in batches that fit the device."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from genesift.kernels.arrays import DeviceArray, Floats, Ints
from genesift.kernels.devices.base import Device
from genesift.kernels.devices.selection import select_device
from genesift.kernels.gene_tests import array_work

_SPARE_COPIES = 12
"""Arrays the size of a batch of series that are alive at once, beside those of the regressors."""
_CACHED_BYTES = 120 << 10
"""On a CPU, a batch of series this small stays in the cache. From 128 KiB, glibc may map each array's pages anew."""


def as_series(series: ArrayLike, needed: int, test: str) -> Floats:
    """``series`` as a finite float64 time × genes matrix with the ``needed`` number of time points."""
    values = np.asarray(series, dtype=np.float64)
    if values.ndim != 2:
        raise ValueError(f"series must be a time × genes matrix, but its shape is {values.shape}")
    if len(values) < needed:
        raise ValueError(f"series is too short: {test} needs {needed} time points (rows), and it has {len(values)}")
    if not np.isfinite(values).all():
        raise ValueError("series holds NaN or infinite values; interpolate or drop them first")
    return values


def as_pairs(pairs: ArrayLike, genes: int) -> Ints:
    """``pairs`` as rows of two column numbers."""
    rows = np.asarray(pairs)
    if rows.shape in ((0,), (0, 2)):
        return np.empty((0, 2), np.int64)
    if rows.ndim != 2 or rows.shape[1] != 2:
        raise ValueError(f"pairs must have a row of two genes for each test, but its shape is {rows.shape}")
    if rows.dtype.kind not in "iu":
        raise ValueError(f"pairs must hold column numbers of series, which are integers, not {rows.dtype}")
    if (outside := rows[(rows < 0) | (rows >= genes)]).size:
        raise ValueError(f"pairs holds the index {outside[0]}, but series has only the columns 0 to {genes - 1}")
    return rows.astype(np.int64, copy=False)


def as_lag(lag: int, least: int) -> int:
    if isinstance(lag, bool) or not isinstance(lag, Integral) or lag < least:
        raise ValueError(f"lag must be a whole number of time steps, {least} or more, not {lag!r}")
    return int(lag)


def device_for(series: Floats, tests: int, lag: int, device: str | Device) -> Device:
    """A regression goes over its series about ten times for each pair of its terms."""
    return select_device(device).for_batch(array_work(len(series) * tests, 10 * (lag + 1) ** 2))


def in_batches(
    test: Callable[..., tuple[DeviceArray, ...]], series: Floats, tasks: Ints, regressors: int, device: Device
) -> list[Floats]:
    """Each of the test's results, for every row of ``tasks``.

    The test gets one time × batch array for each column of ``tasks``, and returns arrays of one value for each task.
    """
    used = np.bincount(tasks.ravel(), minlength=series.shape[1]) > 0
    values, indices = device.put(_standardised(series[:, used])), (np.cumsum(used) - 1)[tasks]
    room = device.memory_budget() // (regressors + _SPARE_COPIES)
    step = max(1, (min(room, _CACHED_BYTES) if device.kind == "cpu" else room) // (8 * len(series)))
    batches = []
    for first in range(0, max(1, len(tasks)), step):
        inputs = (device.xp.take(values, device.put(columns), axis=1) for columns in indices[first : first + step].T)
        batches.append([device.get(result) for result in test(*inputs)])
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def _standardised(series: Floats) -> Floats:
    """Each series about its median and within ±1, which changes no test. A constant one becomes exactly zero."""
    near_one = _within_one(series)
    return _within_one(near_one - np.median(near_one, axis=0))


def _within_one(series: Floats) -> Floats:
    """Scaling by a power of two rounds nothing."""
    scaled: Floats = np.ldexp(series, -np.frexp(np.abs(series).max(axis=0))[1])
    return scaled
